import { Kind, Outcome } from '@proto/common_pb';
import type { Node } from '@proto/operator_pb';
import { useMutation } from '@tanstack/react-query';
import { Check, GitCompareArrows, RefreshCw, Undo2 } from 'lucide-react';
import type { ReactNode } from 'react';
import { Form } from 'react-aria-components';

import { listOf, type Params, recordOf, start, useBoard, useLook, valueOf } from '../api/jobs';
import { useMe } from '../api/queries';
import { cli } from '../text/cli';
import { count, inert } from '../text/format';
import { foldNames } from '../text/names';
import { outcomeOf } from '../text/outcomes';
import { Button, Cli } from '../ui/Button';
import { useParam } from '../ui/hooks';
import { Badge, Page, Section, When } from '../ui/Page';
import { SelectorBox, useChosen } from '../ui/SelectorBox';
import { Empty, Failure, Fetched, Forbidden } from '../ui/States';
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
  const look = useLook(node.name, 'drift', {});
  return (
    <Section
      title="Drift"
      actions={
        <Button icon={RefreshCw} isPending={look.isFetching} onPress={() => void look.refetch()}>
          Check again
        </Button>
      }
    >
      <Fetched query={look} what={`Asking ${node.name}`}>
        {(value) => (
          <div className="card">
            <Findings value={value} selector={node.name} />
          </div>
        )}
      </Fetched>
      <Cli command={cli(['drift', node.name])} />
    </Section>
  );
}

function Checked({ id }: { id: string }): ReactNode {
  return (
    <Fetched query={useBoard(id)}>
      {({ job, results }) => {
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
            <Results results={results} body={driftBody} />
          </Section>
        );
      }}
    </Fetched>
  );
}

export function Drift(): ReactNode {
  const me = useMe();
  const [typed, setTyped] = useParam('on');
  const [id, setId] = useParam('job');
  const selector = typed.trim() || 'all';
  const chosen = useChosen(selector, Kind.SERVER);
  const checking = useMutation({
    mutationFn: () => start({ selector, operation: 'drift', params: {} }),
    onSuccess: setId,
  });
  if (!me.may('LOOK'))
    return (
      <Page title="Drift">
        <Forbidden>
          Drift needs the class <code>look</code>.
        </Forbidden>
      </Page>
    );
  return (
    <Page title="Drift" about="Files, services and packages that differ from how changes left them.">
      <Form
        className="search-row"
        onSubmit={(event) => {
          event.preventDefault();
          checking.mutate();
        }}
      >
        <SelectorBox label="Servers" value={typed} onChange={setTyped} chosen={chosen} isSearch />
        <Button type="submit" look="primary" isPending={checking.isPending}>
          Check
        </Button>
      </Form>
      <Failure error={checking.error} />
      {id ? (
        <Checked id={id} />
      ) : (
        <Empty icon={GitCompareArrows} title="Not checked yet">
          A check only reads, and asks each node now.
        </Empty>
      )}
      <Cli command={cli(['drift', selector])} />
    </Page>
  );
}
