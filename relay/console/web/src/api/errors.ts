// The one kind of error that the console handles.

import { Code, ConnectError } from '@connectrpc/connect';

/** A failure with one of Drover's stable codes. */
export class DroverError extends Error {
  constructor(
    readonly code: string,
    message: string,
    /** This is the id of the job that tells more. */
    readonly job?: string,
  ) {
    super(message);
  }

  static unreachable(): DroverError {
    return new DroverError('unreachable', 'the relay cannot be reached just now');
  }

  static of(error: unknown): DroverError {
    if (error instanceof DroverError) return error;
    if (!(error instanceof ConnectError))
      return new DroverError('failed', error instanceof Error ? error.message : String(error));
    // A request that could not be encoded has never left the page.
    const isMalformed =
      error.code === Code.OutOfRange || error.rawMessage.startsWith('serialize binary');
    const code = error.metadata.get('drover-code') ?? (isMalformed ? 'invalid' : undefined);
    return code ? new DroverError(code, error.rawMessage) : DroverError.unreachable();
  }

  /** Trying again is safe, and may help. */
  get isTransient(): boolean {
    return this.code === 'unreachable';
  }

  /** The relay may have acted on the request all the same. */
  get isUnanswered(): boolean {
    return this.isTransient || this.code === 'unconfirmed';
  }
}
