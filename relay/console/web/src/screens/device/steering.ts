// The jobs behind a live view's own buttons.

import { Outcome } from '@proto/common_pb';
import { useRef, useState } from 'react';

import { operator } from '../../api/client';
import { ask, type Order, type Params, start, until } from '../../api/jobs';
import { Trouble } from '../../api/trouble';
import { isSettled, outcomeOf, verdict } from '../../text/outcomes';
import { usePress } from '../../ui/press';

/** The longest that a device allows. */
const LOAD_TIMEOUT_MS = 120_000;

export interface Steering {
  act(operation: string, params?: Params): void;
  /** Takes a tab to another page, and gives up the one that it was loading. */
  go(operation: string, params: Params): void;
  /** Present while a page that was asked for here is loading. */
  stop?: () => void;
  /** The last job, and why it failed if it did. */
  order?: Order;
  error?: unknown;
  forgetError(): void;
}

export function useSteering(device: string): Steering {
  const [order, setOrder] = useState<Order>();
  const [error, setError] = useState<unknown>();
  /** The job that is loading a page, by the id of its tab. */
  const loads = useRef(new Map<unknown, string>());
  const underWay = useRef(new Set<string>());
  const [latestLoad, setLatestLoad] = useState<string>();

  async function follow(id: string, tab: unknown): Promise<void> {
    loads.current.set(tab, id);
    setLatestLoad(id);
    try {
      const result = await until(id, isSettled, AbortSignal.timeout(2 * LOAD_TIMEOUT_MS));
      if (outcomeOf(result) === Outcome.TIMED_OUT)
        throw new Error('the page was still loading after 2 minutes, and was stopped');
      if (![Outcome.SUCCEEDED, Outcome.CANCELLED].includes(outcomeOf(result)))
        throw new Trouble(result.report?.error?.code ?? 'failed', verdict(result), id);
    } finally {
      if (loads.current.get(tab) === id) loads.current.delete(tab);
      setLatestLoad((latest) => (latest === id ? undefined : latest));
    }
  }

  const cancel = (job: string): Promise<unknown> => operator.cancel({ job }).catch(setError);
  async function send(next: Order, isLoad: boolean): Promise<void> {
    const earlier = isLoad ? loads.current.get(next.params.tabId) : undefined;
    if (earlier) await cancel(earlier);
    if (isLoad) follow(await start(next), next.params.tabId).catch(setError);
    else await ask(next);
  }

  // One button's job leaves the others usable, as in any browser. Only the same request has to wait
  // for itself. A press is over before its job is sent, so its sender would keep that job's id for
  // the next such press.
  const pressing = usePress(async (_, { isLoad, ...next }: Order & { isLoad: boolean }) => {
    const request = JSON.stringify(next);
    if (underWay.current.has(request)) return;
    underWay.current.add(request);
    setOrder(next);
    setError(undefined);
    send(next, isLoad)
      .catch(setError)
      .finally(() => underWay.current.delete(request));
  });
  return {
    act: (operation, params = {}) =>
      pressing.press({ selector: device, operation, params, isLoad: false }),
    go: (operation, params) =>
      pressing.press({
        selector: device,
        operation,
        params: { ...params, askFirst: true, timeout: LOAD_TIMEOUT_MS },
        isLoad: true,
      }),
    stop: latestLoad ? () => void cancel(latestLoad) : undefined,
    order,
    error,
    forgetError: () => setError(undefined),
  };
}
