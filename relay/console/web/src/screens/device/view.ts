// A live view of one device.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Outcome } from '@proto/common_pb';
import type { GestureSchema } from '@proto/streams_pb';
import { type RefObject, useEffect, useRef, useState } from 'react';

import { operator } from '../../api/client';
import { objectOf, type Params, start, until } from '../../api/jobs';
import { Tether } from '../../api/tether';
import { backOff, Trouble } from '../../api/trouble';
import { isSettled, outcomeOf, verdict } from '../../text/outcomes';

export type Gesture = MessageInitShape<typeof GestureSchema>;

/** The node gives a view up after 15 s, and gestures that are older than this must not arrive at all. */
const MAX_BREAK_MS = 3000;

export interface View {
  canvas: RefObject<HTMLCanvasElement | null>;
  /** Tabs, logs and a dialog. */
  scene?: Params;
  hasPicture: boolean;
  isLive: boolean;
  /** Why it has ended, for good. */
  trouble?: Trouble;
  /** Does nothing while the view is broken. A `passing` one is also dropped on a slow link. */
  make(gesture: Gesture, passing?: boolean): void;
}

interface Screen {
  onTether(tether: Tether): void;
  onScene(scene: Params): void;
  onStill(jpeg: Uint8Array): Promise<void>;
}

async function watchOnce(selector: string, params: Params, screen: Screen, signal: AbortSignal): Promise<void> {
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
      if (!own.linked.get()) timer = setTimeout(() => own.close(Trouble.unreachable()), MAX_BREAK_MS);
    });
    screen.onTether(own);
    for (;;) {
      await own.take(async (part) => {
        if (part.case === 'still' && !signal.aborted) await screen.onStill(part.value);
        if (part.case === 'scene' && !signal.aborted) screen.onScene(objectOf(part.value));
      });
    }
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', leave);
    removeEventListener('pagehide', leave);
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

/** It runs only while the page can be seen, and starts again after a break or a change of `epoch`. */
export function useView(selector: string, params: Params | undefined, epoch = 0): View {
  const canvas = useRef<HTMLCanvasElement>(null);
  const current = useRef<Tether>(undefined);
  const [scene, setScene] = useState<Params>();
  const [hasPicture, setHasPicture] = useState(false);
  const [isLive, setLive] = useState(false);
  const wanted = useIsVisible() && params ? JSON.stringify([selector, params, epoch]) : '';
  const [ended, setEnded] = useState<[string, Trouble]>();
  useEffect(() => {
    if (!wanted) return undefined;
    const over = new AbortController();
    const [selector, params] = JSON.parse(wanted) as [string, Params];
    const screen: Screen = {
      onScene: setScene,
      onTether(tether) {
        current.current = tether;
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
        if (trouble && !over.signal.aborted && !['unreachable', 'unconfirmed', 'reader_lost'].includes(trouble.code))
          return setEnded([wanted, trouble]);
      }
    })();
    return () => {
      over.abort();
      current.current = undefined;
      setLive(false);
      setEnded(undefined);
    };
  }, [wanted]);
  const make = (gesture: Gesture, passing = false): void => {
    const tether = current.current;
    if (tether?.linked.get() && !(passing && tether.underWay > 2)) tether.push({ case: 'gesture', value: gesture });
  };
  return { canvas, scene, hasPicture, isLive, trouble: ended?.[0] === wanted ? ended[1] : undefined, make };
}
