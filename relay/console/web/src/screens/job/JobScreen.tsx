import { Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';
import { CirclePlay, SquareTerminal } from 'lucide-react';
import { type ReactNode, useMemo } from 'react';
import { ListBox, ListBoxItem } from 'react-aria-components';
import { Link } from 'wouter';

import { useDraft } from '../../api/drafts';
import {
  isOver,
  type JobSnapshot,
  listOf,
  objectOf,
  type Params,
  recordOf,
  useJobSnapshot,
  valueOf,
} from '../../api/jobs';
import { cli } from '../../text/cli';
import { count, inert } from '../../text/format';
import { nodePath } from '../../text/names';
import { isSettled, nameOf, outcomeOf, toneOf, wasOpened } from '../../text/outcomes';
import { Button, CliEquivalent } from '../../ui/Button';
import { useParam } from '../../ui/hooks';
import { Page, Section, When } from '../../ui/Page';
import { Fetched, Notice, RelayMessage, usable, Warnings } from '../../ui/States';
import { Output } from '../../ui/Text';
import { driftBody } from '../Drift';
import { ChangeAction } from '../run/ChangeAction';
import { awaitsDecision, Controls, Decision } from './controls';
import { LiveOutput } from './LiveOutput';
import { countOutcomes, OutcomeCounts, StageBadge } from './OutcomeCounts';
import { EditAgain, RunOnFailed } from './repeating';
import { type Group, Results } from './Results';
import { isCommandOrChange, WriteUps } from './WriteUps';

const MAX_NAMED = 60;
const MAX_TILES = 600;
/** A change's preview shows these. */
const PREVIEWED = ['content', 'base64', 'old', 'new'];

function NodeGrid({
  results,
  chosen,
  choose,
}: {
  results: NodeResult[];
  chosen: string;
  choose(id: string): void;
}): ReactNode {
  const isNamed = results.length <= MAX_NAMED;
  const shown = useMemo(() => {
    const rank = (result: NodeResult): number =>
      ['bad', 'warn', 'busy', 'quiet', 'good'].indexOf(toneOf(outcomeOf(result)));
    return results.length > MAX_TILES
      ? results.toSorted((a, b) => rank(a) - rank(b)).slice(0, MAX_TILES)
      : results;
  }, [results]);
  return (
    <>
      <ListBox
        className={`node-grid${isNamed ? '' : ' dense'}`}
        aria-label="Nodes by outcome"
        layout="grid"
        selectionMode="single"
        selectedKeys={[chosen]}
        onSelectionChange={(keys) => choose(String([...keys][0] ?? ''))}
      >
        {shown.map((result) => {
          const name = inert(result.node);
          const outcome = outcomeOf(result);
          return (
            <ListBoxItem
              key={result.nodeId}
              id={result.nodeId}
              textValue={name}
              aria-label={`${name} ${nameOf(outcome)}`}
              className={`node-tile ${toneOf(outcome)}`}
            >
              {isNamed ? (
                <>
                  <strong>{name}</strong> <small>{nameOf(outcome)}</small>
                </>
              ) : (
                <span title={`${name}: ${nameOf(outcome)}`} />
              )}
            </ListBoxItem>
          );
        })}
      </ListBox>
      {shown.length < results.length && (
        <small className="soft">
          {MAX_TILES} of {count(results.length, 'node')}, those in trouble first.
        </small>
      )}
    </>
  );
}

/** Text of several lines keeps its quotes, so that none of it can pass for another field. */
function fieldLine([name, value]: [string, unknown]): string {
  const isOneLine = typeof value === 'string' && !/[\r\n]/.test(value);
  return `  ${name}: ${isOneLine ? value : JSON.stringify(value)}`;
}

function stepLines({ step: kind, ...fields }: Params): string[] {
  const shown = Object.entries(fields).filter(([name]) => !PREVIEWED.includes(name));
  return [`${String(kind)}:`, ...shown.map(fieldLine)];
}

function parameterLines(name: string, value: unknown): string[] {
  if (name === 'steps') return listOf(value).map(recordOf).flatMap(stepLines);
  const [only, second] = Array.isArray(value) ? value : [value];
  return typeof only === 'string' && second === undefined
    ? only.split('\n')
    : [JSON.stringify(value)];
}

function describeRequest(body: JobSnapshot['job']['body'], selector: string): string {
  const fields = Object.entries(objectOf(body?.params)).map(([name, value]) => {
    const lines = parameterLines(name, value);
    return lines.length === 1 ? `${name}: ${lines[0]}` : [`${name}:`, ...lines].join('\n  | ');
  });
  return [`operation: ${body?.operation}`, `on: ${selector}`, ...fields].join('\n');
}

/** Shows every parameter, since any of them could be what matters to an approver. */
function RequestDetails({
  snapshot: { job, rollout },
  isOpen,
}: {
  snapshot: JobSnapshot;
  isOpen: boolean;
}): ReactNode {
  const text = useMemo(() => describeRequest(job.body, job.selector), [job.body, job.selector]);
  const isInteractive =
    ['shell', 'upload', 'forward-port', 'listen', 'view'].includes(job.body?.operation ?? '') ||
    (!rollout && objectOf(job.body?.params).raw === true);
  return (
    <details className="more-fields" open={isOpen}>
      <summary>What was asked</summary>
      <div className="stack">
        <Output text={text} />
        {isOpen && isInteractive && (
          <Notice tone="warn">
            What is then typed or sent to it is its submitter’s choice, and no part of the approval.
          </Notice>
        )}
      </div>
    </details>
  );
}

/** Offers to restore each file that the change wrote, on the nodes that kept it. */
function Restores({ snapshot: { job, results } }: { snapshot: JobSnapshot }): ReactNode {
  const steps = listOf(objectOf(job.body?.params).steps)
    .map(recordOf)
    .filter(({ step }) =>
      ['write', 'edit', 'append', 'remove', 'link', 'restore'].includes(String(step)),
    );
  const paths = [...new Set(steps.map(({ path }) => String(path)))];
  if (
    !paths.length ||
    !results.some((result) => outcomeOf(result) === Outcome.SUCCEEDED && valueOf(result).applied)
  )
    return null;
  return (
    <ChangeAction
      label="Restore a file"
      title="Restore a file"
      about="It becomes as it was before this job, even if it has been changed since."
      fields={[{ name: 'path', label: 'File', options: paths }]}
      selector={`job=${job.id},outcome=succeeded`}
      step={({ path }) => ({ step: 'restore', path, job: job.id })}
    />
  );
}

function Links({ snapshot }: { snapshot: JobSnapshot }): ReactNode {
  const {
    job,
    rollout,
    results: [first],
  } = snapshot;
  const hasEnded = isOver(job, rollout);
  if (job.body?.operation === 'shell' && first && wasOpened(first)) {
    return (
      <>
        {!hasEnded && (
          <Link
            className="button usual"
            href={`${nodePath({ name: first.node, id: first.nodeId })}/terminal?job=${job.id}`}
          >
            <SquareTerminal aria-hidden />
            Attach
          </Link>
        )}
        <Link className="button usual" href={`/replay/${job.id}`}>
          <CirclePlay aria-hidden />
          Replay
        </Link>
      </>
    );
  }
  if (!hasEnded || !isCommandOrChange(job)) return null;
  return (
    <>
      <RunOnFailed snapshot={snapshot} />
      <EditAgain snapshot={snapshot} />
      {rollout && <Restores snapshot={snapshot} />}
      <WriteUps jobs={[job.id]} />
    </>
  );
}

function JobDetails({ snapshot }: { snapshot: JobSnapshot }): ReactNode {
  const { job, rollout, results } = snapshot;
  const [chosen, choose] = useParam('node');
  const [warnings] = useDraft<string[]>(`warnings ${job.id}`, []);
  const shown = useMemo(
    () => results.filter((result) => !chosen || result.nodeId === chosen),
    [results, chosen],
  );
  const settled = results.filter(isSettled).length;
  const operation = job.body?.operation;
  const body = (group: Group): ReactNode => {
    const isLive =
      operation === 'run' &&
      shown.length === 1 &&
      outcomeOf(group.first) === Outcome.RUNNING &&
      !objectOf(job.body?.params).raw;
    return isLive ? (
      <LiveOutput job={job.id} nodeId={group.first.nodeId} />
    ) : (
      operation === 'drift' && driftBody(group)
    );
  };
  const latest = rollout?.approver || job.review?.approver;
  const approvers = new Set([
    ...job.approvals.map(({ approver }) => approver),
    ...(latest ? [latest] : []),
  ]);
  return (
    <Page
      title={job.summary}
      badge={<StageBadge job={job} rollout={rollout} />}
      about={
        <>
          By {inert(job.operator)}, <When ms={job.createdUnixMs} />
          {approvers.size > 0 && ` · approved by ${inert([...approvers].join(', then '))}`}
          {job.cancelled && ' · aborted'} · <span className="mono">{job.id}</span>
        </>
      }
      actions={
        <>
          <Controls snapshot={snapshot} />
          <Links snapshot={snapshot} />
        </>
      }
    >
      <Warnings warnings={warnings} />
      {rollout?.halted && (
        <Notice tone="warn">
          Stopped short: <RelayMessage text={rollout.halted.message} />
        </Notice>
      )}
      <RequestDetails
        snapshot={snapshot}
        isOpen={awaitsDecision(snapshot) && (job.review !== undefined || !rollout)}
      />
      {!awaitsDecision(snapshot) && results.length > 1 && (
        <Section
          title="Nodes"
          actions={
            <span role="status">
              <OutcomeCounts counts={countOutcomes(results)} />
            </span>
          }
        >
          {!isOver(job, rollout) && (
            <progress aria-label="Nodes that have an outcome" value={settled} max={job.nodes} />
          )}
          <NodeGrid {...{ results, chosen, choose }} />
        </Section>
      )}
      <Section
        title={awaitsDecision(snapshot) && rollout ? 'Preview' : 'Results'}
        actions={chosen && <Button onPress={() => choose('')}>Show all nodes</Button>}
      >
        <Results results={shown} isChange={rollout !== undefined} body={body} />
      </Section>
      <CliEquivalent command={cli(['job', job.id], { wait: !isOver(job, rollout) })} />
      {awaitsDecision(snapshot) && <Decision snapshot={snapshot} />}
    </Page>
  );
}

export function JobScreen({ id }: { id: string }): ReactNode {
  const snapshot = useJobSnapshot(id);
  const shown = (
    <Fetched query={snapshot}>{(snapshot) => <JobDetails snapshot={snapshot} />}</Fetched>
  );
  return usable(snapshot) ? shown : <Page title="Job">{shown}</Page>;
}
