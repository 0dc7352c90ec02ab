// What can be decided about a job.

import { Outcome } from '@proto/common_pb';
import {
  Decision_Verdict as Verdict,
  type Job,
  type NodeResult,
  Rollout_Stage,
} from '@proto/operator_pb';
import { Ban, Check, Pause, Play, Undo2, X } from 'lucide-react';
import type { ReactNode } from 'react';

import { operator } from '../../api/client';
import { fleet } from '../../api/fleet';
import {
  awaitsSecondPerson,
  isOver,
  isUnderReview,
  type JobSnapshot,
  valueOf,
} from '../../api/jobs';
import { type Me, useMe } from '../../api/queries';
import { useStore } from '../../api/store';
import { cli } from '../../text/cli';
import { count, inert } from '../../text/format';
import { foldNames } from '../../text/names';
import { outcomeOf } from '../../text/outcomes';
import { Action, showNothing } from '../../ui/Action';
import type { FieldSpec } from '../../ui/Fields';
import { When } from '../../ui/Page';
import { ChangeAction } from '../run/ChangeAction';

export const PROTECTED: FieldSpec = {
  name: 'sure',
  label: 'Allow a protected change',
  hint: 'It could cut a node off.',
  type: 'check',
  required: true,
};

function decide(
  { job, rollout }: JobSnapshot,
  verdict: Verdict,
  allowProtected = false,
): Promise<undefined> {
  const decision = {
    job: job.id,
    verdict,
    allowProtected,
    digest: job.review?.digest,
    round: rollout?.round,
  };
  return showNothing(operator.decide(decision));
}

export function awaitsDecision({ job, rollout }: JobSnapshot): boolean {
  return rollout ? rollout.stage === Rollout_Stage.PENDING : isUnderReview(job);
}

/** The relay would refuse this person's approval. */
export function isBeyondRoles(job: Job): boolean {
  return job.beyondRoles || job.protectedBeyondRoles;
}

/** Says whether the person may deny, pause or abort the job. */
function mayStop(job: Job, me: Me): boolean {
  return !job.beyondRoles || me.admin || job.operator === me.name;
}

/** Returns text such as `: 1 first, then 9 at a time, halting at the first failure`. */
function describePace({ rollout }: JobSnapshot, nodes: number): string {
  const { canary = 0, batchNodes = 0, batchPercent = 0, maxFailures } = rollout?.pace ?? {};
  const size =
    (batchPercent ? Math.max(1, Math.floor((nodes * batchPercent) / 100)) : batchNodes) || nodes;
  if (nodes <= canary || (!canary && nodes <= size)) return '';
  const halting =
    maxFailures === undefined
      ? ''
      : maxFailures
        ? `, halting after more than ${count(maxFailures, 'failure')}`
        : ', halting at the first failure';
  return `: ${canary ? `${canary} first, then ` : ''}${size} at a time${halting}`;
}

export function Decision({ snapshot }: { snapshot: JobSnapshot }): ReactNode {
  const { job, rollout, results } = snapshot;
  const me = useMe();
  const waiting = results.filter((result) => outcomeOf(result) === Outcome.WAITING);
  // A node that was offline has no preview yet, and is no part of this approval.
  const late = rollout ? waiting.filter((result) => !result.report?.value).length : 0;
  const nodes = waiting.length - late;
  const isFine = (result: NodeResult): boolean =>
    [Outcome.WAITING, Outcome.UNCHANGED, Outcome.SUCCEEDED].includes(outcomeOf(result));
  const leftOut = results.filter((result) => !isFine(result)).length;
  const [submitter] = job.operator.split('/');
  const isMine = submitter === me.name;
  const isAgreed = job.review?.requested ?? false;
  const needsOther = awaitsSecondPerson(job) && isMine;
  // Its submitter agrees first. Only then is it anybody else's to approve.
  const mayApprove = !isBeyondRoles(job) && (isMine ? !(needsOther && isAgreed) : isAgreed);
  const what = rollout
    ? `${count(nodes, 'node')} will change${describePace(snapshot, nodes)}.`
    : `It will run on ${count(nodes, 'node')}.`;
  const verb = needsOther ? 'Ask for approval' : 'Approve';
  const lapses = rollout?.lapsesUnixMs || job.review?.lapsesUnixMs;
  return (
    <section className="decision" aria-label="Approval">
      <div>
        <strong>
          {job.beyondRoles && 'Of the nodes that you can see: '}
          {what}
          {leftOut > 0 && ` ${count(leftOut, 'other')} cannot take it.`}
          {late > 0 && ` ${count(late, 'late node')} will be previewed and approved separately.`}
        </strong>
        <small>
          {job.beyondRoles &&
            'Your roles cover only a part of this job, so somebody else must decide on it. '}
          {job.protectedBeyondRoles &&
            'It is protected, which your roles do not allow on all of its nodes. '}
          {job.review?.proposed && 'A model has proposed it. '}
          {job.review?.signedInTabs &&
            'It reaches the device’s own tabs, where people may be signed in. '}
          {!isMine && !isAgreed && `${inert(submitter)} has not agreed to it yet. `}
          {awaitsSecondPerson(job) &&
            `By the policy ${inert(job.review?.policies.join(', '))}, somebody other than ${inert(job.operator)} must approve. `}
          {lapses ? (
            <>
              It lapses <When ms={lapses} />.
            </>
          ) : null}
        </small>
      </div>
      <div className="buttons">
        {mayStop(job, me) && (
          <Action
            label="Deny"
            icon={X}
            title="Deny this job"
            about={rollout?.round ? 'No further node is changed.' : 'Nothing is changed.'}
            confirm="Deny"
            isDanger
            command={() => cli(['deny', job.id])}
            run={() => decide(snapshot, Verdict.DENY)}
          />
        )}
        {mayApprove && (
          <Action
            label={verb}
            icon={Check}
            variant="primary"
            title={needsOther ? 'Ask a second person' : 'Approve this job'}
            about={what}
            fields={rollout?.protected ? [PROTECTED] : []}
            confirm={verb}
            command={({ sure }) => cli(['approve', job.id], { allowProtected: Boolean(sure) })}
            run={({ sure }) =>
              decide(snapshot, needsOther ? Verdict.REQUEST : Verdict.APPROVE, Boolean(sure))
            }
          />
        )}
      </div>
    </section>
  );
}

function Undo({ snapshot: { job, results } }: { snapshot: JobSnapshot }): ReactNode {
  const { byId, loaded } = useStore(fleet);
  const mayRemain = (result: NodeResult): boolean =>
    !result.undoneBy &&
    (outcomeOf(result) === Outcome.UNCERTAIN ||
      (outcomeOf(result) !== Outcome.ROLLED_BACK && valueOf(result).applied === true));
  const isGone = (result: NodeResult): boolean => loaded && !byId.has(result.nodeId);
  const gone = results.filter((result) => mayRemain(result) && isGone(result));
  const changed = results.filter((result) => mayRemain(result) && !isGone(result));
  const others = results.filter((result) => !mayRemain(result) && !isGone(result));
  // By id, since a name may have passed to another node; and by whichever list is shorter.
  const terms =
    changed.length <= others.length
      ? changed.map((result) => result.nodeId)
      : [`job=${job.id}`, ...others.map((result) => `!${result.nodeId}`)];
  const names = (some: NodeResult[]): string => inert(foldNames(some.map((result) => result.node)));
  const left = `It stays on ${names(gone)}, which ${gone.length === 1 ? 'has' : 'have'} left the fleet.`;
  const about = `It is taken back on ${count(changed.length, 'node')}: ${names(changed)}.${gone.length ? ` ${left}` : ''}`;
  return (
    changed.length > 0 && (
      <ChangeAction
        label="Undo"
        icon={Undo2}
        title="Undo this change"
        about={about}
        selector={terms.join(',')}
        step={() => ({ step: 'revert', job: job.id })}
      />
    )
  );
}

export function Controls({ snapshot }: { snapshot: JobSnapshot }): ReactNode {
  const { job, rollout, results } = snapshot;
  const me = useMe();
  if (isOver(job, rollout)) return rollout && <Undo snapshot={snapshot} />;
  if (awaitsDecision(snapshot) || !mayStop(job, me)) return null;
  const isPaused = rollout ? rollout.stage === Rollout_Stage.PAUSED : job.paused;
  const mayPause = rollout
    ? rollout.stage === Rollout_Stage.ROLLING
    : !isPaused && results.some((result) => outcomeOf(result) === Outcome.WAITING);
  const command = (flag: string) => () => cli(['job', job.id], { [flag]: true });
  return (
    <>
      {mayPause && (
        <Action
          label="Pause"
          icon={Pause}
          title="Pause this job"
          about="Nodes that have begun finish, and no other starts."
          confirm="Pause"
          command={command('pause')}
          run={() => decide(snapshot, Verdict.PAUSE)}
        />
      )}
      {isPaused && !job.beyondRoles && (
        <Action
          label="Resume"
          icon={Play}
          variant="primary"
          title="Resume this job"
          confirm="Resume"
          command={command('resume')}
          run={() => decide(snapshot, Verdict.RESUME)}
        />
      )}
      <Action
        label="Abort"
        icon={Ban}
        title="Abort this job"
        about={
          rollout
            ? 'Nodes in mid-change undo themselves. The others stay as they are.'
            : 'It is ended where it runs, and sent nowhere else.'
        }
        confirm="Abort"
        isDanger
        command={command('cancel')}
        run={() => showNothing(operator.cancel({ job: job.id }))}
      />
    </>
  );
}
