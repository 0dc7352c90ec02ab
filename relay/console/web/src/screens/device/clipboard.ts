// Keeps this computer's clipboard and the device's in step, so that a paste gives whatever was
// copied last on either.

import type { Gesture } from './view';

/** Each view has its own. The device numbers the page's copies from 1. */
export class SharedClipboard {
  /** This is the page's last copy, with its text if that could leave the device. */
  private latest = { number: 0, text: undefined as string | undefined };
  /** This computer's clipboard is no older than the copy of this number. */
  private caughtUp = 0;

  constructor(signal: AbortSignal) {
    // Somebody who has been elsewhere, or has copied here, may have something newer.
    const catchUp = (): void => void (this.caughtUp = this.latest.number);
    for (const type of ['blur', 'copy', 'cut']) addEventListener(type, catchUp, { signal });
  }

  noteCopy(number: number, text: unknown): void {
    this.latest = { number, text: typeof text === 'string' ? text : undefined };
    if (!this.latest.text) return;
    // A browser may refuse this. The text is then only on the device, where it can still be pasted.
    navigator.clipboard.writeText(this.latest.text).then(
      () => (this.caughtUp = Math.max(this.caughtUp, number)),
      () => undefined,
    );
  }

  /**
   * The device's own clipboard has the formatting and the pictures too, so it is used whenever it
   * has the same.
   */
  paste(text: string): Gesture {
    if (text === this.latest.text) return { act: { case: 'key', value: 'Control+v' } };
    return { act: { case: 'paste', value: { text, newerThan: BigInt(this.caughtUp) } } };
  }
}
