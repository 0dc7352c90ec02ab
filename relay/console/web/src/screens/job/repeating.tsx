// The ways to try a job's work again.

import { Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';
import { Pencil, RotateCw } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';

import { type JobSnapshot, listOf, objectOf, recordOf } from '../../api/jobs';
import { outcomeOf, toneOf } from '../../text/outcomes';
import { hrefOf } from '../node/files/parts';

/**
 * The node has refused an edit of a file that has changed since, and would refuse the same again.
 */
function isStale(result: NodeResult): boolean {
  return result.report?.error?.code === 'changed_since';
}

/**
 * Runs the job again on the nodes that failed or were never reached. One that is uncertain may have
 * done the work, and is left out.
 */
export function RunOnFailed({
  snapshot: { job, rollout, results },
}: {
  snapshot: JobSnapshot;
}): ReactNode {
  const isBad = (outcome: Outcome): boolean => toneOf(outcome) === 'bad';
  if (!results.some((result) => isBad(outcomeOf(result)) && !isStale(result))) return null;
  const outcomes = [...new Set(results.map(outcomeOf))];
  const failed = outcomes.filter(isBad);
  const term = (outcome: Outcome): string => `outcome=${Outcome[outcome].toLowerCase()}`;
  // A selector has no "or" for labels. An uncertain node can still come to have succeeded.
  const others = new Set([Outcome.SUCCEEDED, ...outcomes.filter((outcome) => !isBad(outcome))]);
  const terms =
    failed.length === 1 ? failed.map(term) : [...others].map((outcome) => `!${term(outcome)}`);
  const stale = results.filter(isStale).map((result) => `!${result.nodeId}`);
  const search = new URLSearchParams({
    on: [`job=${job.id}`, ...terms, ...stale].join(','),
    from: job.id,
  });
  return (
    <Link className="button usual" href={`/run/${rollout ? 'change' : 'command'}?${search}`}>
      <RotateCw aria-hidden />
      Run on the failed
    </Link>
  );
}

/**
 * Leads back from a stale edit of one file. Its screen shows what it holds now, and its Edit still
 * has what was typed.
 */
export function EditAgain({ snapshot: { job, results } }: { snapshot: JobSnapshot }): ReactNode {
  const steps = listOf(objectOf(job.body?.params).steps).map(recordOf);
  const [step] = steps;
  const [result] = results;
  if (!step?.if_sha256 || !result || steps.length > 1 || results.length > 1 || !isStale(result))
    return null;
  const path = String(step.path);
  // Only the node knows what a placeholder stands for.
  if (path.includes('{{') && !step.literal) return null;
  return (
    <Link
      className="button usual"
      href={hrefOf({ name: result.node, id: result.nodeId }, 'file', path)}
    >
      <Pencil aria-hidden />
      Open the file
    </Link>
  );
}
