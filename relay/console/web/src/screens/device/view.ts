// A live view of one device.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Outcome } from '@proto/common_pb';
import type { GestureSchema } from '@proto/streams_pb';
import { type RefObject, useCallback, useEffect, useRef, useState } from 'react';

import { operator } from '../../api/client';
import { DroverError } from '../../api/errors';
import { objectOf, type Params, recordOf, start, waitForResult } from '../../api/jobs';
import { ResumableStream } from '../../api/resumableStream';
import { backOff } from '../../api/wait';
import { describeResult, isSettled, outcomeOf } from '../../text/outcomes';
import { SharedClipboard } from './clipboard';

export type Gesture = MessageInitShape<typeof GestureSchema>;

/**
 * The node gives a view up after 15 s, and gestures that are older than this must not arrive at
 * all.
 */
const MAX_BREAK_MS = 3000;
const MISSED_SHOWN_MS = 5000;
const NOT_CONNECTED = 'the view is not connected';
/**
 * With these a view starts again by itself. A device that is paused says so in the list of nodes, a
 * moment later.
 */
const TRANSIENT_CODES = ['unreachable', 'unconfirmed', 'reader_lost', 'paused'];

export interface View {
  canvas: RefObject<HTMLCanvasElement | null>;
  /** This holds the tabs, their logs, and the page's dialog. */
  scene?: Params;
  hasPicture: boolean;
  isLive: boolean;
  /** This says why the view has ended for good. */
  failure?: DroverError;
  /** This is the drop-down, calendar or file chooser that the page has open. */
  picker?: Params;
  /** Says that a recent gesture did not reach the page, or may not have, and why. */
  missed?: string;
  sendGesture(gesture: Gesture): void;
  /** Waits for room, and fails if the view breaks. */
  sendWhenReady(gesture: Gesture): Promise<void>;
  paste(text: string): void;
  /** Says why a gesture was not sent. */
  reportMissed(why: string): void;
  /** Answers the picker, or without a value cancels it. */
  answer(value?: string): void;
}

interface ViewHandlers {
  onStream(stream: ResumableStream): void;
  onScene(scene: Params): void;
  onNotice(notice: Params): void;
  onStill(jpeg: Uint8Array): Promise<void>;
  /** The view has ended before the device took every click and key. */
  onLoss(): void;
}

/** A move or a turn of the wheel is dropped on a slow link, and nobody is told. */
function isDroppable({ act }: Gesture): boolean {
  return act?.case === 'wheel' || (act?.case === 'mouse' && !act.value.changed);
}

async function watchOnce(
  selector: string,
  params: Params,
  handlers: ViewHandlers,
  signal: AbortSignal,
): Promise<void> {
  const id = await start({ selector, operation: 'view', params });
  let stream: ResumableStream | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  const leave = (): void => {
    if (stream?.linked.get()) {
      void stream.hangUp();
      return;
    }
    // If the relay cannot be told, the device ends the view by itself when nobody reads it.
    void operator
      .cancel({ job: id })
      .catch(() => undefined)
      .then(() => stream?.close());
  };
  addEventListener('pagehide', leave, { signal });
  signal.addEventListener('abort', leave);
  try {
    signal.throwIfAborted();
    const first = await waitForResult(
      id,
      (result) => outcomeOf(result) !== Outcome.WAITING,
      signal,
    );
    if (isSettled(first))
      throw new DroverError(first.report?.error?.code ?? 'ended', describeResult(first));
    const opened = new ResumableStream(id, first.nodeId);
    stream = opened;
    opened.linked.subscribe(() => {
      clearTimeout(timer);
      if (!opened.linked.get())
        timer = setTimeout(() => opened.close(DroverError.unreachable()), MAX_BREAK_MS);
    });
    handlers.onStream(opened);
    for (;;) {
      await opened.take(async (part) => {
        if (part.case === 'still' && !signal.aborted) await handlers.onStill(part.value);
        if (part.case === 'scene' && !signal.aborted) handlers.onScene(objectOf(part.value));
        if (part.case === 'notice' && !signal.aborted) handlers.onNotice(objectOf(part.value));
      });
    }
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', leave);
    removeEventListener('pagehide', leave);
    if (stream?.hasPending((part) => part.case === 'gesture' && !isDroppable(part.value)))
      handlers.onLoss();
    leave();
  }
}

/**
 * Resolves with the error that has ended the view for good, or with nothing once `signal` fires.
 */
async function watch(
  selector: string,
  params: Params,
  handlers: ViewHandlers,
  signal: AbortSignal,
): Promise<DroverError | undefined> {
  for (let failures = 1; !signal.aborted; failures++) {
    const failure = await watchOnce(selector, params, handlers, signal).catch(DroverError.of);
    // Somebody who was in control takes it anew, once they have seen what is there now.
    const startsAgain =
      TRANSIENT_CODES.includes(failure?.code ?? '') ||
      (failure?.code === 'lease_changed' && !params.control);
    if (failure && !signal.aborted && !startsAgain) return failure;
    await backOff(failures, signal);
  }
  return undefined;
}

/** Resolves with false if the canvas has gone. */
async function draw(canvas: View['canvas'], jpeg: Uint8Array): Promise<boolean> {
  const picture = await createImageBitmap(new Blob([jpeg.slice()]));
  const target = canvas.current;
  if (!target) return false;
  target.width = picture.width;
  target.height = picture.height;
  target.getContext('bitmaprenderer')?.transferFromImageBitmap(picture);
  return true;
}

interface MissedNotice {
  missed?: string;
  reportMissed(why: string): void;
  reportLoss(): void;
}

/** Keeps the notice that input did not reach the page, and takes it away after a while. */
function useMissedNotice(isLive: boolean): MissedNotice {
  // It is an object, so that the same text a second time starts the timer again.
  const [notice, setNotice] = useState<{ text: string }>();
  const reportMissed = useCallback(
    (why: string) => setNotice({ text: `That did not reach the page: ${why}.` }),
    [],
  );
  const reportLoss = useCallback(
    () =>
      setNotice({
        text: 'Your last keys or clicks may not have reached the page: the view stopped.',
      }),
    [],
  );
  // While the view is stopped the notice stays, since that is when somebody looks up from the
  // keyboard.
  useEffect(() => {
    const timer =
      notice && isLive ? setTimeout(() => setNotice(undefined), MISSED_SHOWN_MS) : undefined;
    return () => clearTimeout(timer);
  }, [notice, isLive]);
  return { missed: notice?.text, reportMissed, reportLoss };
}

function useIsVisible(): boolean {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const note = (): void => setVisible(!document.hidden);
    document.addEventListener('visibilitychange', note);
    return () => document.removeEventListener('visibilitychange', note);
  }, []);
  return isVisible;
}

/**
 * It runs only while the page can be seen, and starts again after a break or a change of `epoch`.
 */
export function useView(selector: string, params: Params | undefined, epoch = 0): View {
  const canvas = useRef<HTMLCanvasElement>(null);
  const current = useRef<ResumableStream>(undefined);
  const clipboard = useRef<SharedClipboard>(undefined);
  const [picker, setPicker] = useState<Params>();
  const [scene, setScene] = useState<Params>();
  const [hasPicture, setHasPicture] = useState(false);
  const [isLive, setLive] = useState(false);
  const { missed, reportMissed, reportLoss } = useMissedNotice(isLive);
  const wanted = useIsVisible() && params ? JSON.stringify([selector, params, epoch]) : '';
  const [ended, setEnded] = useState<[string, DroverError]>();
  useEffect(() => {
    if (!wanted) return undefined;
    const controller = new AbortController();
    const [selector, params] = JSON.parse(wanted) as [string, Params];
    const handlers: ViewHandlers = {
      onScene: setScene,
      onNotice({ picker, copied, missed }) {
        if (picker !== undefined) setPicker(picker ? recordOf(picker) : undefined);
        if (copied)
          clipboard.current?.noteCopy(Number(recordOf(copied).number), recordOf(copied).text);
        if (missed) reportMissed(String(missed));
      },
      onLoss: reportLoss,
      onStream(stream) {
        current.current = stream;
        clipboard.current = new SharedClipboard(controller.signal);
        setPicker(undefined);
        stream.linked.subscribe(() => current.current === stream && setLive(stream.linked.get()));
      },
      async onStill(jpeg) {
        if (await draw(canvas, jpeg)) setHasPicture(true);
      },
    };
    void watch(selector, params, handlers, controller.signal).then((failure) => {
      if (failure && !controller.signal.aborted) setEnded([wanted, failure]);
    });
    return () => {
      controller.abort();
      current.current = undefined;
      setLive(false);
      setEnded(undefined);
    };
  }, [wanted, reportMissed, reportLoss]);
  const sendGesture = (gesture: Gesture): void => {
    const droppable = isDroppable(gesture);
    const stream = current.current;
    if (!stream?.linked.get()) {
      if (!droppable) reportMissed(NOT_CONNECTED);
      return;
    }
    if (!(droppable && stream.pendingCount > 2)) stream.push({ case: 'gesture', value: gesture });
  };
  const sendWhenReady = async (gesture: Gesture): Promise<void> => {
    const stream = current.current;
    if (!stream) throw DroverError.unreachable();
    await stream.untilPendingBelow(4);
    stream.push({ case: 'gesture', value: gesture });
  };
  const paste = (text: string): void =>
    clipboard.current ? sendGesture(clipboard.current.paste(text)) : reportMissed(NOT_CONNECTED);
  const answer = (value?: string): void => {
    sendGesture({
      act: { case: 'choice', value: { picker: BigInt(Number(picker?.number) || 0), value } },
    });
    setPicker(undefined);
  };
  const failure = ended?.[0] === wanted ? ended[1] : undefined;
  return {
    canvas,
    scene,
    hasPicture,
    isLive,
    failure,
    picker,
    missed,
    sendGesture,
    sendWhenReady,
    paste,
    reportMissed,
    answer,
  };
}
