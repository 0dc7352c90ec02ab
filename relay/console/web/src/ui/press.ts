// One press acts once. Every button that starts a job, or sends anything that must not happen
// twice, goes through here.

import { useMutation } from '@tanstack/react-query';
import { useRef, useState } from 'react';

import { Sender } from '../api/jobs';
import { Trouble } from '../api/trouble';

/**
 * The event being handled is a double click's second half, or comes from a key that is held down.
 */
let isEcho = false;

function noteEcho(is: boolean): void {
  isEcho = is;
  if (is) setTimeout(() => (isEcho = false));
}

// A click that a key has made counts no presses, and must not undo what was noted of that key.
addEventListener('click', ({ detail }) => void (detail > 0 && noteEcho(detail > 1)), {
  capture: true,
});
addEventListener('keydown', ({ repeat }) => noteEcho(repeat), { capture: true });
addEventListener('keypress', ({ repeat }) => noteEcho(repeat), { capture: true });

export interface Press<A, T> {
  press(argument: A): void;
  isPending: boolean;
  /** What came of the last press, and what it was given. */
  data?: T;
  error: unknown;
  argument?: A;
}

/**
 * A press does nothing while the last one is under way, or if it is only an echo of it. After a
 * lost reply, pressing again sends the same request under the same id.
 */
export function usePress<T, A = void>(
  work: (sender: Sender, argument: A) => Promise<T>,
): Press<A, T> {
  const [sender] = useState(() => new Sender());
  // What React has drawn can be several events behind.
  const isBusy = useRef(false);
  const { mutate, isPending, data, error, variables } = useMutation({
    mutationFn: (argument: A) => work(sender, argument),
    gcTime: 0,
    onSettled(_, error) {
      if (!error || !Trouble.of(error).isUnanswered) sender.forget();
      isBusy.current = false;
    },
  });
  const press = (argument: A): void => {
    if (isBusy.current || isEcho) return;
    isBusy.current = true;
    mutate(argument);
  };
  return { press, isPending, data, error, argument: variables };
}
