// One press acts once. Every button that starts a job, or sends anything that must not happen
// twice, goes through here.

import { useMutation } from '@tanstack/react-query';
import { useRef, useState } from 'react';

import { DroverError } from '../api/errors';
import { Sender } from '../api/jobs';

/**
 * The event being handled is a double click's second half, or comes from a key that is held down.
 */
let isRepeatedInput = false;

function noteRepeatedInput(isRepeat: boolean): void {
  isRepeatedInput = isRepeat;
  if (isRepeat) setTimeout(() => (isRepeatedInput = false));
}

// A click that a key has made counts no presses, and must not undo what was noted of that key.
addEventListener('click', ({ detail }) => void (detail > 0 && noteRepeatedInput(detail > 1)), {
  capture: true,
});
addEventListener('keydown', ({ repeat }) => noteRepeatedInput(repeat), { capture: true });
addEventListener('keypress', ({ repeat }) => noteRepeatedInput(repeat), { capture: true });

export interface Submission<A, T> {
  trigger(argument: A): void;
  isPending: boolean;
  /** These are the result of the last press, and what it was given. */
  data?: T;
  error: unknown;
  argument?: A;
}

/**
 * A press does nothing while the last one is under way, or if it is only an echo of it. After a
 * lost reply, pressing again sends the same request under the same id.
 */
export function useSubmitOnce<T, A = void>(
  work: (sender: Sender, argument: A) => Promise<T>,
): Submission<A, T> {
  const [sender] = useState(() => new Sender());
  // What React has drawn can be several events behind.
  const isBusy = useRef(false);
  const { mutate, isPending, data, error, variables } = useMutation({
    mutationFn: (argument: A) => work(sender, argument),
    gcTime: 0,
    onSettled(_, error) {
      if (!error || !DroverError.of(error).isUnanswered) sender.forget();
      isBusy.current = false;
    },
  });
  const trigger = (argument: A): void => {
    if (isBusy.current || isRepeatedInput) return;
    isBusy.current = true;
    mutate(argument);
  };
  return { trigger, isPending, data, error, argument: variables };
}
