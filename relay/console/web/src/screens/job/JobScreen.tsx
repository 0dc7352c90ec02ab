import { Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';
import { CirclePlay, SquareTerminal } from 'lucide-react';
import { type ReactNode, useMemo } from 'react';
import { ListBox, ListBoxItem } from 'react-aria-components';
import { Link } from 'wouter';

import { useDraft } from '../../api/drafts';
import {
  type Board,
  isOver,
  listOf,
  objectOf,
  type Params,
  recordOf,
  useBoard,
  valueOf,
} from '../../api/jobs';
import { cli } from '../../text/cli';
import { count, inert } from '../../text/format';
import { nodePath } from '../../text/names';
import { isSettled, nameOf, outcomeOf, toneOf, wasOpened } from '../../text/outcomes';
import { Button, Cli } from '../../ui/Button';
import { useParam } from '../../ui/hooks';
import { Page, Section, When } from '../../ui/Page';
import { Fetched, Notice, Said, usable, Warnings } from '../../ui/States';
import { Output } from '../../ui/Text';
import { driftBody } from '../Drift';
import { ChangeAction } from '../run/ChangeAction';
import { awaitsDecision, Controls, Decision } from './controls';
import { LiveOutput } from './LiveOutput';
import { type Group, Results } from './Results';
import { EditAgain, RunOnFailed } from './repeating';
import { StageBadge, Tally, tallyOf } from './Tally';
import { isWork, WriteUps } from './WriteUps';

const MAX_NAMED = 60;
const MAX_TILES = 600;
/** A change's preview shows these. */
const PREVIEWED = ['content', 'base64', 'old', 'new'];

function Grid({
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

/** Every parameter, since any of them could be what matters to an approver. */
function Request({
  board: { job, rollout },
  isOpen,
}: {
  board: Board;
  isOpen: boolean;
}): ReactNode {
  const text = useMemo(() => {
    // Text of several lines keeps its quotes, so that none of it can pass for another field.
    const field = ([name, value]: [string, unknown]): string =>
      `  ${name}: ${typeof value === 'string' && !/[\r\n]/.test(value) ? value : JSON.stringify(value)}`;
    const step = ({ step: kind, ...fields }: Params): string[] => [
      `${String(kind)}:`,
      ...Object.entries(fields)
        .filter(([name]) => !PREVIEWED.includes(name))
        .map(field),
    ];
    const linesOf = (name: string, value: unknown): string[] => {
      if (name === 'steps') return listOf(value).map(recordOf).flatMap(step);
      const [only, second] = Array.isArray(value) ? value : [value];
      return typeof only === 'string' && second === undefined
        ? only.split('\n')
        : [JSON.stringify(value)];
    };
    const fields = Object.entries(objectOf(job.body?.params)).map(([name, value]) => {
      const lines = linesOf(name, value);
      return lines.length === 1 ? `${name}: ${lines[0]}` : [`${name}:`, ...lines].join('\n  | ');
    });
    return [`operation: ${job.body?.operation}`, `on: ${job.selector}`, ...fields].join('\n');
  }, [job.body, job.selector]);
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

/** For each file that the change wrote, on the nodes that kept it. */
function Restores({ board: { job, results } }: { board: Board }): ReactNode {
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

function Links({ board }: { board: Board }): ReactNode {
  const {
    job,
    rollout,
    results: [first],
  } = board;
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
  if (!hasEnded || !isWork(job)) return null;
  return (
    <>
      <RunOnFailed board={board} />
      <EditAgain board={board} />
      {rollout && <Restores board={board} />}
      <WriteUps jobs={[job.id]} />
    </>
  );
}

function Shown({ board }: { board: Board }): ReactNode {
  const { job, rollout, results } = board;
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
          <Controls board={board} />
          <Links board={board} />
        </>
      }
    >
      <Warnings warnings={warnings} />
      {rollout?.halted && (
        <Notice tone="warn">
          Stopped short: <Said text={rollout.halted.message} />
        </Notice>
      )}
      <Request
        board={board}
        isOpen={awaitsDecision(board) && (job.review !== undefined || !rollout)}
      />
      {!awaitsDecision(board) && results.length > 1 && (
        <Section
          title="Nodes"
          actions={
            <span role="status">
              <Tally tally={tallyOf(results)} />
            </span>
          }
        >
          {!isOver(job, rollout) && (
            <progress aria-label="Nodes that have an outcome" value={settled} max={job.nodes} />
          )}
          <Grid {...{ results, chosen, choose }} />
        </Section>
      )}
      <Section
        title={awaitsDecision(board) && rollout ? 'Preview' : 'Results'}
        actions={chosen && <Button onPress={() => choose('')}>Show all nodes</Button>}
      >
        <Results results={shown} isChange={rollout !== undefined} body={body} />
      </Section>
      <Cli command={cli(['job', job.id], { wait: !isOver(job, rollout) })} />
      {awaitsDecision(board) && <Decision board={board} />}
    </Page>
  );
}

export function JobScreen({ id }: { id: string }): ReactNode {
  const board = useBoard(id);
  const shown = <Fetched query={board}>{(board) => <Shown board={board} />}</Fetched>;
  return usable(board) ? shown : <Page title="Job">{shown}</Page>;
}
