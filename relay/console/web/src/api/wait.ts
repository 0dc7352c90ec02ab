// Waits between tries.

/** Ends early if the signal fires, or the network comes back. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const controller = new AbortController();
    const end = (): void => {
      controller.abort();
      clearTimeout(timer);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', end, { signal: controller.signal });
    addEventListener('online', end, { signal: controller.signal });
  });
}

/** Waits for a random time, so that open pages do not all return at once. */
export function backOff(failures: number, signal?: AbortSignal): Promise<void> {
  return sleep(100 + Math.random() * Math.min(4000, 300 * 2 ** failures), signal);
}
