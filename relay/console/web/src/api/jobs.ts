// Starting jobs, and reading what has become of them.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { BodySchema, Outcome } from '@proto/common_pb';
import {
  type Job,
  type JobEvent,
  type NodeResult,
  Operator,
  type PaceSchema,
  type Rollout,
  Rollout_Stage,
  type SubmitRequestSchema,
} from '@proto/operator_pb';
import type { UseQueryResult } from '@tanstack/react-query';

import { byName } from '../text/names';
import { outcomeOf, verdict } from '../text/outcomes';
import { operator } from './client';
import { keepDraft } from './drafts';
import { storedNow, useStored } from './queries';
import { persist } from './socket';
import { backOff, Trouble } from './trouble';

export type Params = Record<string, unknown>;
export type Pace = MessageInitShape<typeof PaceSchema>;

export interface Order {
  selector: string;
  operation: string;
  params: Params;
  pace?: Pace;
}

export interface Board {
  job: Job;
  rollout?: Rollout;
  /** In order of name. */
  results: NodeResult[];
  cursor: bigint;
}

export interface Finished {
  id: string;
  results: NodeResult[];
}

/** One canary, then batches of a quarter, halting at the first failure. */
export const CAREFUL: Pace = { canary: 1, batchPercent: 25, maxFailures: 0 };
/** It is short, since trying again may start the job. */
const SUBMIT_PATIENCE_MS = 30_000;
const ALPHABET = '0123456789abcdefghjkmnpqrstvwxyz';

function newId(kind: string): string {
  return `${kind}_${[...crypto.getRandomValues(new Uint8Array(12))].map((byte) => ALPHABET[byte % 32]).join('')}`;
}

/** Submitting again after a lost reply starts nothing twice, since the id stays the same. */
async function submit<T>(
  order: Order,
  { id, isRepeat }: { id: string; isRepeat: boolean },
  read: (event: JobEvent['event']) => T | undefined,
): Promise<T> {
  const { selector, operation, params, pace = operation === 'change' ? CAREFUL : {} } = order;
  const body = toBinary(
    BodySchema,
    create(BodySchema, { operation, params: JSON.stringify(params) }),
  );
  const request = { job: id, selector, body, pace, consent: {} } satisfies MessageInitShape<
    typeof SubmitRequestSchema
  >;
  let lostAt: number | undefined;
  for (let failures = 0; ; failures++) {
    const done = new AbortController();
    try {
      for await (const { event } of operator.submit(
        { ...request, again: isRepeat || failures > 0 },
        { signal: done.signal },
      )) {
        lostAt = undefined;
        const found = read(event);
        if (found !== undefined) return found;
      }
    } catch (error) {
      if (!Trouble.of(error).isPassing) throw Trouble.of(error);
    } finally {
      done.abort();
    }
    await backOff(failures);
    if (Date.now() - (lostAt ??= Date.now()) > SUBMIT_PATIENCE_MS) {
      throw new Trouble(
        'unconfirmed',
        'the relay was lost, and may or may not have the job',
        request.job,
      );
    }
  }
}

/**
 * Sends one form's requests, and owns their ids. Until it forgets, the same request has the same
 * id, so the relay acts on it once however often it is sent. A form gets one from `usePress`.
 */
export class Sender {
  private readonly ids = new Map<string, string>();

  /** `kind` is the id's first letter. */
  idFor(kind: string, request: unknown): { id: string; isRepeat: boolean } {
    const key = JSON.stringify([kind, request]);
    const earlier = this.ids.get(key);
    const id = earlier ?? newId(kind);
    this.ids.set(key, id);
    return { id, isRepeat: earlier !== undefined };
  }

  /** Call it once the relay's answer is known. The same request is then a new one. */
  forget(): void {
    this.ids.clear();
  }

  /**
   * Resolves with the id once the relay has stored the job. A change then waits for approval after
   * its preview.
   */
  start(order: Order): Promise<string> {
    return submit(order, this.idFor('j', order), (event) => {
      if (event.case !== 'job') return undefined;
      // The relay says these only now, and the job's screen shows them.
      if (event.value.warnings.length)
        keepDraft(`warnings ${event.value.id}`, event.value.warnings);
      return event.value.id;
    });
  }

  /** Follows a job that ends soon. */
  carryOut(order: Order): Promise<Finished> {
    const results = new Map<string, NodeResult>();
    const job = this.idFor('j', order);
    return submit(order, job, (event) => {
      if (event.case === 'job' && awaitsSecondPerson(event.value))
        throw new Trouble(
          'approval_required',
          'a policy has this wait for a second person',
          job.id,
        );
      if (event.case === 'results')
        event.value.results.forEach((result) => results.set(result.nodeId, result));
      return event.case === 'end' ? { id: job.id, results: sorted(results) } : undefined;
    });
  }

  /** The value of a job on one node, which fails unless that succeeds. */
  async ask<T>(order: Order): Promise<T> {
    const { id, results } = await this.carryOut(order);
    const [result] = results;
    if (result && outcomeOf(result) === Outcome.SUCCEEDED) return valueOf(result) as T;
    throw new Trouble(
      result?.report?.error?.code ?? 'failed',
      result ? verdict(result) : 'the node did not answer',
      id,
    );
  }
}

// Each call of these three is a new job. They are for what a screen does by itself, and never for a
// form.

export function start(order: Order): Promise<string> {
  return new Sender().start(order);
}

export function carryOut(order: Order): Promise<Finished> {
  return new Sender().carryOut(order);
}

export function ask<T>(order: Order): Promise<T> {
  return new Sender().ask(order);
}

/** The first result of a job for which `holds`, however long that takes. */
export async function until(
  job: string,
  holds: (result: NodeResult) => boolean,
  signal: AbortSignal,
): Promise<NodeResult> {
  const done = new AbortController();
  let found: NodeResult | undefined;
  await persist(Operator.method.watch, {
    signal: AbortSignal.any([signal, done.signal]),
    onOpen(line) {
      line.send({ job });
      line.finish();
    },
    onMessage({ event }) {
      if (event.case === 'results') found ??= event.value.results.find(holds);
      if (found) done.abort();
    },
  });
  if (!found) throw new Trouble('cancelled', 'it was left before it ended', job);
  return found;
}

/** A node's value is only its word, so what is not an object reads as an empty one. */
export function valueOf(result: NodeResult): Params {
  return objectOf(result.report?.value);
}

export function objectOf(json = ''): Params {
  try {
    return recordOf(JSON.parse(json));
  } catch {
    return {};
  }
}

export function recordOf(value: unknown): Params {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
    ? (value as Params)
    : {};
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function sorted(results: Map<string, NodeResult>): NodeResult[] {
  return [...results.values()].sort((a, b) => byName(a.node, b.node));
}

/** Each round fetches only the results that have changed. */
async function fetchBoard(id: string, signal: AbortSignal): Promise<Board> {
  const earlier = storedNow<Board>(['job', id]);
  const results = new Map(earlier?.results.map((result) => [result.nodeId, result]));
  let { job, rollout, cursor = 0n } = earlier ?? ({} as Partial<Board>);
  for await (const { event } of operator.watch(
    { job: id, after: cursor, snapshot: true },
    { signal },
  )) {
    if (event.case === 'job') job = { ...event.value, body: event.value.body ?? job?.body };
    if (event.case === 'rollout') rollout = event.value;
    if (event.case === 'end' && job) {
      return {
        job,
        rollout,
        cursor,
        results: earlier?.cursor === cursor ? earlier.results : sorted(results),
      };
    }
    for (const result of event.case === 'results' ? event.value.results : []) {
      results.set(result.nodeId, result);
      cursor = result.sequence;
    }
  }
  throw Trouble.unreachable();
}

export function useBoard(id: string): UseQueryResult<Board> {
  return useStored(['job', id], (signal) => fetchBoard(id, signal));
}

export function isOver(job: Job, rollout = job.rollout): boolean {
  return rollout ? rollout.stage === Rollout_Stage.DONE : job.finishedUnixMs !== undefined;
}

/** For a policy's sake, or because a model has proposed it. */
export function isUnderReview(job: Job): boolean {
  return job.review !== undefined && job.review.approver === '' && !isOver(job);
}

export function awaitsSecondPerson(job: Job): boolean {
  return isUnderReview(job) && Boolean(job.review?.policies.length);
}
