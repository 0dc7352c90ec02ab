// This end of a shell, a copy or a view. Parts are numbered and kept until the node has taken them,
// so a break loses and repeats nothing. `proto/streams/src/tether.rs` is the other end.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { type Flow, type FlowSchema, Streams } from '@proto/streams_pb';

import { type Line, persist } from './socket';
import { Store } from './store';
import { Trouble } from './trouble';

export type Part = Flow['part'];
type NewPart = NonNullable<Exclude<MessageInitShape<typeof FlowSchema>, Flow>['part']>;

export class Tether {
  /** Whether the node has been heard on the present connection. */
  readonly linked = new Store(false);
  private readonly over = new AbortController();
  private readonly changed = new Store(0);
  private readonly kept: NewPart[] = [];
  private readonly inbox: Flow[] = [];
  /** The numbers of the first part in each of the two. */
  private firstKept = 0n;
  private taken = 0n;
  private line?: Line<typeof FlowSchema>;
  private closed?: Trouble;

  constructor(job: string, nodeId: string) {
    const [session] = crypto.getRandomValues(new BigUint64Array(1));
    persist(Streams.method.open, {
      signal: this.over.signal,
      headers: { 'drover-job': job, 'drover-node': nodeId },
      onOpen: (line) => {
        this.line = line;
        line.send({ session, taken: this.taken });
        this.kept.forEach((part, index) => this.transmit(part, index));
      },
      onMessage: (frame) => this.hear(frame),
      onBreak: () => this.linked.set(false),
    }).catch((error: unknown) => this.close(Trouble.of(error)));
  }

  /** How many parts the node has not yet taken. */
  get underWay(): number {
    return this.kept.length;
  }

  /** Whether such a part is among them. */
  isUnderWay(isSuch: (part: NewPart) => boolean): boolean {
    return this.kept.some(isSuch);
  }

  push(part: NewPart): void {
    this.transmit(part, this.kept.push(part) - 1);
  }

  keepsFewerThan(count: number): Promise<void> {
    return this.until(() => this.kept.length < count);
  }

  /** Whether the node has said something that `each` or `take` has not yet been given. */
  get hasWord(): boolean {
    return this.inbox.length > 0;
  }

  /**
   * The node hears that a part was taken only once `handle` is done with it, so a slow page slows
   * the node.
   */
  async take<T>(handle: (part: Part) => T | Promise<T>): Promise<T> {
    if (!this.hasWord) await this.until(() => this.hasWord);
    const frame = this.inbox[0] as Flow;
    const used = await handle(frame.part);
    this.inbox.shift();
    this.taken++;
    if (frame.confirm) this.line?.send({ taken: this.taken });
    return used;
  }

  /** Fails every wait. What has been sent still leaves. */
  close(why = new Trouble('closed', 'it was closed')): void {
    this.closed ??= why;
    this.over.abort();
    this.linked.set(false);
    this.changed.set(0);
  }

  /** Says that this end is done, and lets go once the node has heard, or soon in any case. */
  async hangUp(): Promise<void> {
    this.push({ case: 'end', value: {} });
    const timer = setTimeout(() => this.close(), 2000);
    await this.keepsFewerThan(1).catch(() => undefined);
    clearTimeout(timer);
    this.close();
  }

  private transmit(part: NewPart, index: number): void {
    this.line?.send({
      number: this.firstKept + BigInt(index),
      taken: this.taken,
      confirm: true,
      part,
    });
  }

  private hear(frame: Flow): void {
    if (frame.refusal) return this.close(new Trouble(frame.refusal.code, frame.refusal.message));
    const expected = this.taken + BigInt(this.inbox.length);
    if (frame.taken > this.firstKept + BigInt(this.kept.length) || frame.number > expected) {
      return this.close(new Trouble('out_of_turn', 'the node has broken the order of the stream'));
    }
    for (; this.firstKept < frame.taken; this.firstKept++) this.kept.shift();
    if (frame.part.case !== undefined && frame.number === expected) this.inbox.push(frame);
    if (!this.linked.get()) this.linked.set(true);
    this.changed.set(0);
  }

  private until(holds: () => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const check = (): void => {
        if (!holds() && !this.closed) return;
        stop();
        if (holds()) resolve();
        else reject(this.closed);
      };
      const stop = this.changed.subscribe(check);
      check();
    });
  }
}
