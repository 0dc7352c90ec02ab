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
import { describeResult, outcomeOf } from '../text/outcomes';
import { operator } from './client';
import { saveDraft } from './drafts';
import { DroverError } from './errors';
import { storedNow, useStored } from './queries';
import { keepCallOpen } from './socket';
import { backOff } from './wait';

export type Params = Record<string, unknown>;
export type Pace = MessageInitShape<typeof PaceSchema>;

export interface JobRequest {
  selector: string;
  operation: string;
  params: Params;
  pace?: Pace;
}

export interface JobSnapshot {
  job: Job;
  rollout?: Rollout;
  /** They are sorted by name. */
  results: NodeResult[];
  cursor: bigint;
}

export interface FinishedJob {
  id: string;
  results: NodeResult[];
}

/** A change goes to one canary and then to batches of a quarter, and halts at the first failure. */
export const DEFAULT_CHANGE_PACE: Pace = { canary: 1, batchPercent: 25, maxFailures: 0 };
/** It is short, since trying again may start the job. */
const SUBMIT_TIMEOUT_MS = 30_000;
const ALPHABET = '0123456789abcdefghjkmnpqrstvwxyz';

function newId(kind: string): string {
  return `${kind}_${[...crypto.getRandomValues(new Uint8Array(12))].map((byte) => ALPHABET[byte % 32]).join('')}`;
}

/** Submitting again after a lost reply starts nothing twice, since the id stays the same. */
async function submit<T>(
  request: JobRequest,
  { id, isRepeat }: { id: string; isRepeat: boolean },
  read: (event: JobEvent['event']) => T | undefined,
): Promise<T> {
  const {
    selector,
    operation,
    params,
    pace = operation === 'change' ? DEFAULT_CHANGE_PACE : {},
  } = request;
  const body = toBinary(
    BodySchema,
    create(BodySchema, { operation, params: JSON.stringify(params) }),
  );
  const message = { job: id, selector, body, pace, consent: {} } satisfies MessageInitShape<
    typeof SubmitRequestSchema
  >;
  let lostAt: number | undefined;
  for (let failures = 0; ; failures++) {
    const done = new AbortController();
    try {
      for await (const { event } of operator.submit(
        { ...message, again: isRepeat || failures > 0 },
        { signal: done.signal },
      )) {
        lostAt = undefined;
        const found = read(event);
        if (found !== undefined) return found;
      }
    } catch (error) {
      if (!DroverError.of(error).isTransient) throw DroverError.of(error);
    } finally {
      done.abort();
    }
    await backOff(failures);
    lostAt ??= Date.now();
    if (Date.now() - lostAt > SUBMIT_TIMEOUT_MS) {
      throw new DroverError(
        'unconfirmed',
        'the relay was lost, and may or may not have the job',
        id,
      );
    }
  }
}

/**
 * Sends one form's requests, and owns their ids. Until it forgets, the same request has the same
 * id, so the relay acts on it once however often it is sent. A form gets one from `useSubmitOnce`.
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
  start(request: JobRequest): Promise<string> {
    return submit(request, this.idFor('j', request), (event) => {
      if (event.case !== 'job') return undefined;
      // The relay says these only now, and the job's screen shows them.
      if (event.value.warnings.length)
        saveDraft(`warnings ${event.value.id}`, event.value.warnings);
      return event.value.id;
    });
  }

  /** Follows a job that ends soon. */
  carryOut(request: JobRequest): Promise<FinishedJob> {
    const results = new Map<string, NodeResult>();
    const job = this.idFor('j', request);
    return submit(request, job, (event) => {
      if (event.case === 'job' && awaitsSecondPerson(event.value))
        throw new DroverError(
          'approval_required',
          'a policy has this wait for a second person',
          job.id,
        );
      if (event.case === 'results')
        for (const result of event.value.results) results.set(result.nodeId, result);
      return event.case === 'end' ? { id: job.id, results: sorted(results) } : undefined;
    });
  }

  /** Resolves with the value of a job on one node, and fails unless that job succeeds. */
  async ask<T>(order: JobRequest): Promise<T> {
    const { id, results } = await this.carryOut(order);
    const [result] = results;
    if (result && outcomeOf(result) === Outcome.SUCCEEDED) return valueOf(result) as T;
    throw new DroverError(
      result?.report?.error?.code ?? 'failed',
      result ? describeResult(result) : 'the node did not answer',
      id,
    );
  }
}

// Each call of these three is a new job. They are for what a screen does by itself, and never for a
// form.

export function start(order: JobRequest): Promise<string> {
  return new Sender().start(order);
}

export function carryOut(order: JobRequest): Promise<FinishedJob> {
  return new Sender().carryOut(order);
}

export function ask<T>(order: JobRequest): Promise<T> {
  return new Sender().ask(order);
}

/**
 * Resolves with the first result of a job for which `condition` is true, however long that takes.
 */
export async function waitForResult(
  job: string,
  condition: (result: NodeResult) => boolean,
  signal: AbortSignal,
): Promise<NodeResult> {
  const done = new AbortController();
  let found: NodeResult | undefined;
  await keepCallOpen(Operator.method.watch, {
    signal: AbortSignal.any([signal, done.signal]),
    onOpen(writer) {
      writer.send({ job });
      writer.finish();
    },
    onMessage({ event }) {
      if (event.case === 'results') found ??= event.value.results.find(condition);
      if (found) done.abort();
    },
  });
  if (!found) throw new DroverError('cancelled', 'it was left before it ended', job);
  return found;
}

/** A node may report anything, so a value that is not an object reads as an empty one. */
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
async function fetchSnapshot(id: string, signal: AbortSignal): Promise<JobSnapshot> {
  const earlier = storedNow<JobSnapshot>(['job', id]);
  const results = new Map(earlier?.results.map((result) => [result.nodeId, result]));
  let { job, rollout, cursor = 0n } = earlier ?? ({} as Partial<JobSnapshot>);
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
  throw DroverError.unreachable();
}

export function useJobSnapshot(id: string): UseQueryResult<JobSnapshot> {
  return useStored(['job', id], (signal) => fetchSnapshot(id, signal));
}

export function isOver(job: Job, rollout = job.rollout): boolean {
  return rollout ? rollout.stage === Rollout_Stage.DONE : job.finishedUnixMs !== undefined;
}

/**
 * Says whether the job waits for a person, because of a policy or because a model has proposed it.
 */
export function isUnderReview(job: Job): boolean {
  return job.review !== undefined && job.review.approver === '' && !isOver(job);
}

export function awaitsSecondPerson(job: Job): boolean {
  return isUnderReview(job) && Boolean(job.review?.policies.length);
}
