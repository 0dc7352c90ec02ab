import { Code, ConnectError } from '@connectrpc/connect';

/** A failure with one of Drover's stable codes. */
export class Trouble extends Error {
  constructor(
    readonly code: string,
    message: string,
    /** The job that tells more. */
    readonly job?: string,
  ) {
    super(message);
  }

  static unreachable(): Trouble {
    return new Trouble('unreachable', 'the relay cannot be reached just now');
  }

  static of(error: unknown): Trouble {
    if (error instanceof Trouble) return error;
    if (!(error instanceof ConnectError))
      return new Trouble('failed', error instanceof Error ? error.message : String(error));
    // A request that could not be encoded has never left the page.
    const isMalformed =
      error.code === Code.OutOfRange || error.rawMessage.startsWith('serialize binary');
    const code = error.metadata.get('drover-code') ?? (isMalformed ? 'invalid' : undefined);
    return code ? new Trouble(code, error.rawMessage) : Trouble.unreachable();
  }

  /** Trying again is safe, and may help. */
  get isPassing(): boolean {
    return this.code === 'unreachable';
  }

  /** The relay may have acted on the request all the same. */
  get isUnanswered(): boolean {
    return this.isPassing || this.code === 'unconfirmed';
  }
}

/** Ends early if the signal fires, or the network comes back. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = (): void => {
      over.abort();
      clearTimeout(timer);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', end, { signal: over.signal });
    addEventListener('online', end, { signal: over.signal });
  });
}

/** A random wait, so that open pages do not all return at once. */
export function backOff(failures: number, signal?: AbortSignal): Promise<void> {
  return pause(100 + Math.random() * Math.min(4000, 300 * 2 ** failures), signal);
}
