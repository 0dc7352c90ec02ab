// A live view of one device.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Outcome } from '@proto/common_pb';
import type { GestureSchema } from '@proto/streams_pb';
import { type RefObject, useCallback, useEffect, useRef, useState } from 'react';

import { operator } from '../../api/client';
import { objectOf, type Params, recordOf, start, until } from '../../api/jobs';
import { Tether } from '../../api/tether';
import { backOff, Trouble } from '../../api/trouble';
import { isSettled, outcomeOf, verdict } from '../../text/outcomes';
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
const PASSING_CODES = ['unreachable', 'unconfirmed', 'reader_lost', 'paused'];

export interface View {
  canvas: RefObject<HTMLCanvasElement | null>;
  /** Tabs, logs and a dialog. */
  scene?: Params;
  hasPicture: boolean;
  isLive: boolean;
  /** Why it has ended, for good. */
  trouble?: Trouble;
  /** The drop-down, calendar or file chooser that the page has open. */
  picker?: Params;
  /** Says that a recent gesture did not reach the page, or may not have, and why. */
  missed?: string;
  make(gesture: Gesture): void;
  /** Waits for room, and fails if the view breaks. */
  send(gesture: Gesture): Promise<void>;
  paste(text: string): void;
  /** Says why a gesture was not sent. */
  miss(why: string): void;
  /** Answers the picker, or without a value cancels it. */
  answer(value?: string): void;
}

interface Screen {
  onTether(tether: Tether): void;
  onScene(scene: Params): void;
  onNotice(notice: Params): void;
  onStill(jpeg: Uint8Array): Promise<void>;
  /** The view has ended before the device took every click and key. */
  onLoss(): void;
}

/** A move or a turn of the wheel is dropped on a slow link, and nobody is told. */
function isPassing({ act }: Gesture): boolean {
  return act?.case === 'wheel' || (act?.case === 'mouse' && !act.value.changed);
}

async function watchOnce(
  selector: string,
  params: Params,
  screen: Screen,
  signal: AbortSignal,
): Promise<void> {
  const id = await start({ selector, operation: 'view', params });
  let tether: Tether | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  const leave = (): void =>
    void (tether?.linked.get()
      ? tether.hangUp()
      : operator
          .cancel({ job: id })
          .catch(() => undefined)
          .then(() => tether?.close()));
  addEventListener('pagehide', leave, { signal });
  signal.addEventListener('abort', leave);
  try {
    signal.throwIfAborted();
    const first = await until(id, (result) => outcomeOf(result) !== Outcome.WAITING, signal);
    if (isSettled(first)) throw new Trouble(first.report?.error?.code ?? 'ended', verdict(first));
    const own = (tether = new Tether(id, first.nodeId));
    own.linked.subscribe(() => {
      clearTimeout(timer);
      if (!own.linked.get())
        timer = setTimeout(() => own.close(Trouble.unreachable()), MAX_BREAK_MS);
    });
    screen.onTether(own);
    for (;;) {
      await own.take(async (part) => {
        if (part.case === 'still' && !signal.aborted) await screen.onStill(part.value);
        if (part.case === 'scene' && !signal.aborted) screen.onScene(objectOf(part.value));
        if (part.case === 'notice' && !signal.aborted) screen.onNotice(objectOf(part.value));
      });
    }
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', leave);
    removeEventListener('pagehide', leave);
    if (tether?.isUnderWay((part) => part.case === 'gesture' && !isPassing(part.value)))
      screen.onLoss();
    leave();
  }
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
  const current = useRef<Tether>(undefined);
  const clipboard = useRef<SharedClipboard>(undefined);
  const [picker, setPicker] = useState<Params>();
  const [scene, setScene] = useState<Params>();
  const [hasPicture, setHasPicture] = useState(false);
  const [isLive, setLive] = useState(false);
  const [missed, setMissed] = useState<{ text: string }>();
  const miss = useCallback(
    (why: string) => setMissed({ text: `That did not reach the page: ${why}.` }),
    [],
  );
  // While the view is stopped the notice stays, since that is when somebody looks up from the
  // keyboard.
  useEffect(() => {
    const timer =
      missed && isLive ? setTimeout(() => setMissed(undefined), MISSED_SHOWN_MS) : undefined;
    return () => clearTimeout(timer);
  }, [missed, isLive]);
  const wanted = useIsVisible() && params ? JSON.stringify([selector, params, epoch]) : '';
  const [ended, setEnded] = useState<[string, Trouble]>();
  useEffect(() => {
    if (!wanted) return undefined;
    const over = new AbortController();
    const [selector, params] = JSON.parse(wanted) as [string, Params];
    const screen: Screen = {
      onScene: setScene,
      onNotice({ picker, copied, missed }) {
        if (picker !== undefined) setPicker(picker ? recordOf(picker) : undefined);
        if (copied) clipboard.current?.hear(Number(recordOf(copied).number), recordOf(copied).text);
        if (missed) miss(String(missed));
      },
      onLoss: () =>
        setMissed({
          text: 'Your last keys or clicks may not have reached the page: the view stopped.',
        }),
      onTether(tether) {
        current.current = tether;
        clipboard.current = new SharedClipboard(over.signal);
        setPicker(undefined);
        tether.linked.subscribe(() => current.current === tether && setLive(tether.linked.get()));
      },
      async onStill(jpeg) {
        const picture = await createImageBitmap(new Blob([jpeg.slice()]));
        const target = canvas.current;
        if (!target) return;
        [target.width, target.height] = [picture.width, picture.height];
        target.getContext('bitmaprenderer')?.transferFromImageBitmap(picture);
        setHasPicture(true);
      },
    };
    void (async () => {
      for (let failures = 0; !over.signal.aborted; await backOff(++failures, over.signal)) {
        const trouble = await watchOnce(selector, params, screen, over.signal).catch(Trouble.of);
        // Somebody who was in control takes it anew, once they have seen what is there now.
        const startsAgain =
          PASSING_CODES.includes(trouble?.code ?? '') ||
          (trouble?.code === 'lease_changed' && !params.control);
        if (trouble && !over.signal.aborted && !startsAgain) return setEnded([wanted, trouble]);
      }
    })();
    return () => {
      over.abort();
      current.current = undefined;
      setLive(false);
      setEnded(undefined);
    };
  }, [wanted, miss]);
  const make = (gesture: Gesture): void => {
    const passing = isPassing(gesture);
    const tether = current.current;
    if (!tether?.linked.get()) return passing ? undefined : miss(NOT_CONNECTED);
    if (!(passing && tether.underWay > 2)) tether.push({ case: 'gesture', value: gesture });
  };
  const send = async (gesture: Gesture): Promise<void> => {
    const tether = current.current;
    if (!tether) throw Trouble.unreachable();
    await tether.keepsFewerThan(4);
    tether.push({ case: 'gesture', value: gesture });
  };
  const paste = (text: string): void =>
    clipboard.current ? make(clipboard.current.paste(text)) : miss(NOT_CONNECTED);
  const answer = (value?: string): void => {
    make({
      act: { case: 'choice', value: { picker: BigInt(Number(picker?.number) || 0), value } },
    });
    setPicker(undefined);
  };
  const trouble = ended?.[0] === wanted ? ended[1] : undefined;
  return {
    canvas,
    scene,
    hasPicture,
    isLive,
    trouble,
    picker,
    missed: missed?.text,
    make,
    send,
    paste,
    miss,
    answer,
  };
}
