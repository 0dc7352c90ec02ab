// This end of a shell, a copy or a view. Parts are numbered and kept until the node has taken them,
// so a break loses and repeats nothing. `proto/streams` has the other end.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { type Flow, type FlowSchema, Streams } from '@proto/streams_pb';

import { DroverError } from './errors';
import { type CallWriter, keepCallOpen } from './socket';
import { Store } from './store';

export type Part = Flow['part'];
type NewPart = NonNullable<Exclude<MessageInitShape<typeof FlowSchema>, Flow>['part']>;

export class ResumableStream {
  /** This is true once a frame has come from the node on the present connection. */
  readonly linked = new Store(false);
  private readonly controller = new AbortController();
  private readonly changed = new Store(0);
  private readonly pending: NewPart[] = [];
  private readonly inbox: Flow[] = [];
  /** These are the numbers of the first part in each of the two lists. */
  private firstPending = 0n;
  private taken = 0n;
  private writer?: CallWriter<typeof FlowSchema>;
  private closed?: DroverError;

  constructor(job: string, nodeId: string) {
    const [session] = crypto.getRandomValues(new BigUint64Array(1));
    keepCallOpen(Streams.method.open, {
      signal: this.controller.signal,
      headers: { 'drover-job': job, 'drover-node': nodeId },
      onOpen: (writer) => {
        this.writer = writer;
        writer.send({ session, taken: this.taken });
        this.pending.forEach((part, index) => this.transmit(part, index));
      },
      onMessage: (frame) => this.receive(frame),
      onBreak: () => this.linked.set(false),
    }).catch((error: unknown) => this.close(DroverError.of(error)));
  }

  /** Counts the parts that the node has not yet taken. */
  get pendingCount(): number {
    return this.pending.length;
  }

  /** Says whether such a part is among those that the node has not yet taken. */
  hasPending(matches: (part: NewPart) => boolean): boolean {
    return this.pending.some(matches);
  }

  push(part: NewPart): void {
    this.transmit(part, this.pending.push(part) - 1);
  }

  untilPendingBelow(count: number): Promise<void> {
    return this.waitUntil(() => this.pending.length < count);
  }

  /** Says whether the node has sent a part that `take` has not yet been given. */
  get hasIncoming(): boolean {
    return this.inbox.length > 0;
  }

  /**
   * The node hears that a part was taken only once `handle` is done with it, so a slow page slows
   * the node.
   */
  async take<T>(handle: (part: Part) => T | Promise<T>): Promise<T> {
    if (!this.hasIncoming) await this.waitUntil(() => this.hasIncoming);
    const frame = this.inbox[0] as Flow;
    const result = await handle(frame.part);
    this.inbox.shift();
    this.taken++;
    if (frame.confirm) this.writer?.send({ taken: this.taken });
    return result;
  }

  /** Fails every wait. What has been sent still leaves. */
  close(reason = new DroverError('closed', 'it was closed')): void {
    this.closed ??= reason;
    this.controller.abort();
    this.linked.set(false);
    this.changed.set(0);
  }

  /** Says that this end is done, and lets go once the node has heard, or soon in any case. */
  async hangUp(): Promise<void> {
    this.push({ case: 'end', value: {} });
    const timer = setTimeout(() => this.close(), 2000);
    await this.untilPendingBelow(1).catch(() => undefined);
    clearTimeout(timer);
    this.close();
  }

  private transmit(part: NewPart, index: number): void {
    this.writer?.send({
      number: this.firstPending + BigInt(index),
      taken: this.taken,
      confirm: true,
      part,
    });
  }

  private receive(frame: Flow): void {
    if (frame.refusal)
      return this.close(new DroverError(frame.refusal.code, frame.refusal.message));
    const expected = this.taken + BigInt(this.inbox.length);
    if (frame.taken > this.firstPending + BigInt(this.pending.length) || frame.number > expected) {
      return this.close(
        new DroverError('out_of_turn', 'the node has broken the order of the stream'),
      );
    }
    for (; this.firstPending < frame.taken; this.firstPending++) this.pending.shift();
    if (frame.part.case !== undefined && frame.number === expected) this.inbox.push(frame);
    if (!this.linked.get()) this.linked.set(true);
    this.changed.set(0);
  }

  private waitUntil(condition: () => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const check = (): void => {
        if (!condition() && !this.closed) return;
        stop();
        if (condition()) resolve();
        else reject(this.closed);
      };
      const stop = this.changed.subscribe(check);
      check();
    });
  }
}
