import { Kind, Outcome } from '@proto/common_pb';
import type { Node } from '@proto/operator_pb';
import { Check, GitCompareArrows, RefreshCw, Undo2 } from 'lucide-react';
import { type ReactNode, useEffect, useEffectEvent } from 'react';
import { Form } from 'react-aria-components';

import {
  type JobSnapshot,
  listOf,
  type Params,
  recordOf,
  useJobSnapshot,
  valueOf,
} from '../api/jobs';
import { useEndedJobs, useLook } from '../api/looks';
import { useMe } from '../api/queries';
import { cli } from '../text/cli';
import { count, inert } from '../text/format';
import { foldNames } from '../text/names';
import { outcomeOf } from '../text/outcomes';
import { Button, CliEquivalent, RetryButton } from '../ui/Button';
import { useParam, useRememberedParam } from '../ui/hooks';
import { Badge, Page, Section, When } from '../ui/Page';
import { useSubmitOnce } from '../ui/press';
import { SelectorBox, useMatchedNodes } from '../ui/SelectorBox';
import { Empty, Failure, Fetched, Forbidden, Notice } from '../ui/States';
import { Diff } from '../ui/Text';
import { type Group, Results } from './job/Results';
import { ChangeAction } from './run/ChangeAction';

function Findings({ value, selector }: { value: Params; selector: string }): ReactNode {
  const items = listOf(value.drift).map(recordOf);
  if (!items.length)
    return (
      <p className="row">
        <Badge tone="good">no drift</Badge>
        <span className="soft">{count(Number(value.watched) || 0, 'thing')} watched</span>
      </p>
    );
  return (
    <ul className="entries">
      {items.map(({ kind, name, differences, diff }, index) => (
        <li key={index} className="stack">
          <div className="section-head">
            <div className="row">
              <Badge tone="warn">{inert(kind)} drifted</Badge>
              <strong className="mono">{inert(name)}</strong>
            </div>
            <div className="buttons">
              <ChangeAction
                label="Put back"
                icon={Undo2}
                title={`Put back ${inert(name)}`}
                about="It returns to how changes left it."
                selector={selector}
                step={() => ({ step: 'put_back', only: [name] })}
              />
              <ChangeAction
                label="Accept"
                icon={Check}
                title={`Accept ${inert(name)}`}
                about="What is there now becomes the new normal."
                selector={selector}
                step={() => ({ step: 'accept', only: [name] })}
              />
            </div>
          </div>
          <small className="soft">{listOf(differences).map(inert).join('; ')}</small>
          <Diff diff={diff} />
        </li>
      ))}
    </ul>
  );
}

export function driftBody({ first, results, value }: Group): ReactNode {
  return (
    outcomeOf(first) === Outcome.SUCCEEDED && (
      <Findings value={value} selector={foldNames(results.map((result) => result.node))} />
    )
  );
}

export function NodeDrift({ node }: { node: Node }): ReactNode {
  const look = useLook(node, 'drift', {});
  return (
    <Section
      title="Drift"
      actions={
        <RetryButton icon={RefreshCw} isPending={look.isFetching} onRetry={look.refetch}>
          Check again
        </RetryButton>
      }
    >
      <Fetched query={look} what={`Asking ${node.name}`}>
        {(value) => (
          <div className="card">
            <Findings value={value} selector={node.name} />
          </div>
        )}
      </Fetched>
      <CliEquivalent command={cli(['drift', node.name])} />
    </Section>
  );
}

interface CheckProps {
  check(selector: string): void;
}

/** A check can be of a whole fleet, so only the person's own changes repeat it by themselves. */
function Freshness({
  snapshot: { job },
  check,
}: CheckProps & { snapshot: JobSnapshot }): ReactNode {
  const me = useMe();
  const since = (useEndedJobs().data ?? []).filter(
    (work) => (work.finishedUnixMs ?? 0n) > job.createdUnixMs,
  );
  const isOutdated =
    job.operator === me.name && since.some((work) => work.rollout && work.operator === me.name);
  const repeat = useEffectEvent(() => check(job.selector));
  useEffect(() => {
    if (isOutdated) repeat();
  }, [isOutdated]);
  return (
    since.length > 0 && (
      <Notice tone="warn">Jobs have ended since this check, so it may be out of date.</Notice>
    )
  );
}

function Checked({ id, check }: CheckProps & { id: string }): ReactNode {
  return (
    <Fetched query={useJobSnapshot(id)}>
      {(snapshot) => {
        const { job, results } = snapshot;
        const drifted = results.filter((result) => listOf(valueOf(result).drift).length > 0).length;
        const answered = results.filter((result) => outcomeOf(result) === Outcome.SUCCEEDED).length;
        return (
          <Section
            title={`${drifted} of ${count(answered, 'node')} that answered ${drifted === 1 ? 'has' : 'have'} drifted`}
            actions={
              <span className="soft">
                Checked <When ms={job.createdUnixMs} />
              </span>
            }
          >
            <Freshness {...{ snapshot, check }} />
            <Results results={results} body={driftBody} />
          </Section>
        );
      }}
    </Fetched>
  );
}

export function Drift(): ReactNode {
  const me = useMe();
  const [typed, setTyped] = useRememberedParam('on', 'drift on');
  const [id, setId] = useParam('job');
  const selector = typed.trim() || 'all';
  const chosen = useMatchedNodes(selector, Kind.SERVER);
  const checking = useSubmitOnce(async (sender, selector: string) =>
    setId(await sender.start({ selector, operation: 'drift', params: {} })),
  );
  if (!me.may('LOOK'))
    return (
      <Page title="Drift">
        <Forbidden>
          Drift needs the class <code>look</code>.
        </Forbidden>
      </Page>
    );
  return (
    <Page
      title="Drift"
      about="Files, services and packages that differ from how changes left them."
    >
      <Form
        className="search-row"
        onSubmit={(event) => {
          event.preventDefault();
          checking.trigger(selector);
        }}
      >
        <SelectorBox label="Servers" value={typed} onChange={setTyped} chosen={chosen} isSearch />
        <Button type="submit" variant="primary" isPending={checking.isPending}>
          Check
        </Button>
      </Form>
      <Failure error={checking.error} />
      {id ? (
        <Checked key={id} id={id} check={checking.trigger} />
      ) : (
        <Empty icon={GitCompareArrows} title="Not checked yet">
          A check only reads, and asks each node now.
        </Empty>
      )}
      <CliEquivalent command={cli(['drift', selector])} />
    </Page>
  );
}
