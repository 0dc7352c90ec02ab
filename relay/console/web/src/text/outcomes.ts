import { PermissionClass } from '@proto/access_pb';
import { Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';

import { inert } from './format';

export type Tone = 'good' | 'bad' | 'warn' | 'busy' | 'quiet';

export function outcomeOf(result: NodeResult): Outcome {
  const outcome = result.report?.outcome;
  return outcome && outcome in Outcome ? outcome : Outcome.UNCERTAIN;
}

/** Returns a name such as `timed out`. */
export function nameOf(outcome: Outcome): string {
  return Outcome[outcome].toLowerCase().replace('_', ' ');
}

export function isSettled(result: NodeResult): boolean {
  return ![Outcome.WAITING, Outcome.RUNNING].includes(outcomeOf(result));
}

/** A lost node does not count as an end, since a shell or a copy may well go on there. */
export function hasEnded(result: NodeResult): boolean {
  return isSettled(result) && result.report?.error?.code !== 'node_lost';
}

/** Says whether a shell was ever opened, and so has a recording. */
export function wasOpened(result: NodeResult): boolean {
  const outcome = outcomeOf(result);
  const { exitCode, signal } = result.report ?? {};
  if (outcome === Outcome.FAILED) return exitCode !== undefined || signal !== undefined;
  return ![Outcome.WAITING, Outcome.UNDELIVERED, Outcome.REFUSED, Outcome.SKIPPED].includes(
    outcome,
  );
}

export function toneOf(outcome: Outcome): Tone {
  if ([Outcome.SUCCEEDED, Outcome.UNCHANGED].includes(outcome)) return 'good';
  if ([Outcome.FAILED, Outcome.TIMED_OUT, Outcome.REFUSED, Outcome.UNDELIVERED].includes(outcome))
    return 'bad';
  if ([Outcome.WAITING, Outcome.SKIPPED].includes(outcome)) return 'quiet';
  return outcome === Outcome.RUNNING ? 'busy' : 'warn';
}

/** Returns all that explains an outcome, in one line. */
export function explanation(result: NodeResult): string {
  const outcome = outcomeOf(result);
  const { exitCode, signal, phase, error } =
    (result.report as Partial<NonNullable<NodeResult['report']>> | undefined) ?? {};
  const parts = [
    outcome === Outcome.FAILED && exitCode !== undefined && `exit ${exitCode}`,
    signal !== undefined && `signal ${signal}`,
    outcome === Outcome.UNCERTAIN && phase && `last phase ${phase}`,
    !isSettled(result) && phase !== 'running' && phase,
    result.late && 'late; it had been uncertain',
    error?.message,
  ];
  return inert(parts.filter(Boolean).join('; '));
}

export function describeResult(result: NodeResult): string {
  return [nameOf(outcomeOf(result)), explanation(result)].filter(Boolean).join(': ');
}

/** Returns a name such as `page-read`. */
export function className(permission: PermissionClass): string {
  return (PermissionClass[permission] ?? 'unknown').toLowerCase().replace('_', '-');
}

export const CLASSES = Object.values(PermissionClass).filter(
  (permission): permission is PermissionClass =>
    typeof permission === 'number' && permission !== PermissionClass.UNSPECIFIED,
);
