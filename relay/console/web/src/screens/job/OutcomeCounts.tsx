import { Outcome } from '@proto/common_pb';
import { type Job, type NodeResult, Rollout_Stage } from '@proto/operator_pb';
import type { ReactNode } from 'react';

import { awaitsSecondPerson, isOver, isUnderReview } from '../../api/jobs';
import { nameOf, outcomeOf, type Tone, toneOf } from '../../text/outcomes';
import { Badge } from '../../ui/Page';

type Counts = [outcome: Outcome, count: number][];

export function countOutcomes(results: NodeResult[]): Counts {
  const counts = new Map<Outcome, number>();
  for (const outcome of results.map(outcomeOf)) counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  return [...counts];
}

export function listedCounts(job: Job): Counts {
  return Object.entries(job.outcomes).map(([name, count]) => [
    Outcome[name.toUpperCase() as keyof typeof Outcome] ?? Outcome.UNCERTAIN,
    count,
  ]);
}

export function OutcomeBadge({ outcome }: { outcome: Outcome }): ReactNode {
  return <Badge tone={toneOf(outcome)}>{nameOf(outcome)}</Badge>;
}

export function OutcomeCounts({ counts }: { counts: Counts }): ReactNode {
  const place = ([outcome]: Counts[number]): number =>
    outcome <= Outcome.RUNNING ? 100 - outcome : outcome;
  return (
    <span className="row tight">
      {counts
        .toSorted((a, b) => place(a) - place(b))
        .map(([outcome, count]) => (
          <Badge key={outcome} tone={toneOf(outcome)}>
            {count.toLocaleString('en')} {nameOf(outcome)}
          </Badge>
        ))}
    </span>
  );
}

const STAGES: Record<Rollout_Stage, [Tone, string]> = {
  [Rollout_Stage.PREVIEWING]: ['busy', 'previewing'],
  [Rollout_Stage.PENDING]: ['warn', 'awaits approval'],
  [Rollout_Stage.ROLLING]: ['busy', 'rolling out'],
  [Rollout_Stage.PAUSED]: ['warn', 'paused'],
  [Rollout_Stage.ROLLING_BACK]: ['warn', 'rolling back'],
  [Rollout_Stage.DONE]: ['quiet', 'ended'],
};

/** Shows nothing for a job that has simply ended, since its outcomes say the rest. */
export function StageBadge({
  job,
  rollout = job.rollout,
}: {
  job: Job;
  rollout?: Job['rollout'];
}): ReactNode {
  if (rollout?.consent?.dryRun) return <Badge tone="quiet">dry run</Badge>;
  const undos = Object.keys(job.undoneBy);
  if (undos.length) return <Badge tone="warn">undone by {undos.join(', ')}</Badge>;
  if (isOver(job, rollout)) return null;
  if (awaitsSecondPerson(job) && job.review?.requested)
    return <Badge tone="warn">awaits a second person</Badge>;
  if (isUnderReview(job) && job.review?.proposed)
    return <Badge tone="warn">proposed by a model</Badge>;
  const [tone, text] = rollout
    ? STAGES[rollout.stage]
    : job.paused
      ? STAGES[Rollout_Stage.PAUSED]
      : (['busy', 'under way'] as const);
  return <Badge tone={tone}>{text}</Badge>;
}
