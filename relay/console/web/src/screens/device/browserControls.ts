// The jobs behind a live view's own buttons.

import { Outcome } from '@proto/common_pb';
import { useRef, useState } from 'react';

import { operator } from '../../api/client';
import { DroverError } from '../../api/errors';
import { ask, type JobRequest, type Params, start, waitForResult } from '../../api/jobs';
import { describeResult, isSettled, outcomeOf } from '../../text/outcomes';
import { useSubmitOnce } from '../../ui/press';

/** This is the longest that a device allows. */
const LOAD_TIMEOUT_MS = 120_000;

export interface BrowserControls {
  act(operation: string, params?: Params): void;
  /** Takes a tab to another page, and gives up the one that it was loading. */
  go(operation: string, params: Params): void;
  /** This is present while a page that was asked for here is loading. */
  stop?: () => void;
  /** These are the last job, and why it failed if it did. */
  request?: JobRequest;
  error?: unknown;
  forgetError(): void;
}

export function useBrowserControls(device: string): BrowserControls {
  const [request, setRequest] = useState<JobRequest>();
  const [error, setError] = useState<unknown>();
  /** This holds the job that is loading a page, by the id of its tab. */
  const loads = useRef(new Map<unknown, string>());
  const underWay = useRef(new Set<string>());
  const [latestLoad, setLatestLoad] = useState<string>();

  async function follow(id: string, tab: unknown): Promise<void> {
    loads.current.set(tab, id);
    setLatestLoad(id);
    try {
      const result = await waitForResult(id, isSettled, AbortSignal.timeout(2 * LOAD_TIMEOUT_MS));
      if (outcomeOf(result) === Outcome.TIMED_OUT)
        throw new Error('the page was still loading after 2 minutes, and was stopped');
      if (![Outcome.SUCCEEDED, Outcome.CANCELLED].includes(outcomeOf(result)))
        throw new DroverError(result.report?.error?.code ?? 'failed', describeResult(result), id);
    } finally {
      if (loads.current.get(tab) === id) loads.current.delete(tab);
      setLatestLoad((latest) => (latest === id ? undefined : latest));
    }
  }

  const cancel = (job: string): Promise<unknown> => operator.cancel({ job }).catch(setError);
  async function send(next: JobRequest, isLoad: boolean): Promise<void> {
    const earlier = isLoad ? loads.current.get(next.params.tabId) : undefined;
    if (earlier) await cancel(earlier);
    if (isLoad) follow(await start(next), next.params.tabId).catch(setError);
    else await ask(next);
  }

  // One button's job leaves the others usable, as in any browser. Only the same request has to wait
  // for itself. A press is over before its job is sent, so its sender would keep that job's id for
  // the next such press.
  const pressing = useSubmitOnce(
    async (_, { isLoad, ...next }: JobRequest & { isLoad: boolean }) => {
      const key = JSON.stringify(next);
      if (underWay.current.has(key)) return;
      underWay.current.add(key);
      setRequest(next);
      setError(undefined);
      send(next, isLoad)
        .catch(setError)
        .finally(() => underWay.current.delete(key));
    },
  );
  return {
    act: (operation, params = {}) =>
      pressing.trigger({ selector: device, operation, params, isLoad: false }),
    go: (operation, params) =>
      pressing.trigger({
        selector: device,
        operation,
        params: { ...params, askFirst: true, timeout: LOAD_TIMEOUT_MS },
        isLoad: true,
      }),
    stop: latestLoad ? () => void cancel(latestLoad) : undefined,
    request,
    error,
    forgetError: () => setError(undefined),
  };
}
