import { type Node, NodeState } from '@proto/operator_pb';
import { Play, Plus, SearchX, Server } from 'lucide-react';
import { type ReactNode, useMemo } from 'react';
import { Link } from 'wouter';

import { operator } from '../api/client';
import { fleet } from '../api/fleet';
import { useMe } from '../api/queries';
import { useStore } from '../api/store';
import { cli } from '../text/cli';
import { count, millis, words } from '../text/format';
import { Action } from '../ui/Action';
import { CliEquivalent, Copyable } from '../ui/Button';
import { Field } from '../ui/Fields';
import { useParam } from '../ui/hooks';
import { Page } from '../ui/Page';
import { SelectorBox, useMatchedNodes } from '../ui/SelectorBox';
import { Empty, Loading } from '../ui/States';
import { Table } from '../ui/Table';
import { LabelAction, labelsOf } from './node/actions';
import { COLUMNS, NAME, sorted, USUAL_COLUMNS } from './node/columns';

const SORT_KEYS = [NAME, ...COLUMNS].flatMap(({ id }) => [id, `-${id}`]);

function AddNode(): ReactNode {
  return (
    <Action
      label="Add a node"
      icon={Plus}
      variant="primary"
      title="Add a node"
      about="A node dials out to the relay, so it needs no open port."
      fields={[
        { name: 'kind', label: 'Kind', options: ['server', 'browser'] },
        { name: 'labels', label: 'Labels', type: 'code', placeholder: 'env=prod tier=web' },
        { name: 'uses', label: 'How many may join', type: 'count', initial: '1', required: true },
        { name: 'expires', label: 'Within', options: ['1h', '1d', '7d', '90d'] },
      ]}
      confirm="Make the command"
      command={({ uses, expires, labels }) =>
        cli(['invite'], { uses, expires, label: words(labels) })
      }
      run={async ({ kind, uses, expires = '', labels }) => {
        const { token, install } = await operator.invite({
          uses: Number(uses),
          expiresInMs: BigInt(millis(expires)),
          labels: labelsOf(labels),
        });
        return (
          <>
            {kind === 'server' && install && (
              <>
                <p>Paste this on the server. It installs the agent as a service, and joins.</p>
                <Copyable label="The line that installs the agent" text={install} />
              </>
            )}
            <p>
              On a {kind === 'server' ? 'server' : 'machine with Chromium'} that has Drover, run
              this. It appears in the fleet as soon as it has linked.
            </p>
            <Copyable
              label="The command to run on the node"
              text={`DROVER_JOIN=${token} ${kind === 'server' ? 'drover-agent' : 'drover device'}`}
            />
          </>
        );
      }}
    />
  );
}

function Totals({ nodes, choose }: { nodes: Node[]; choose(selector: string): void }): ReactNode {
  const totals = useMemo(() => {
    const inState = (state: NodeState): number =>
      nodes.filter((node) => node.state === state).length;
    return {
      ready: inState(NodeState.READY),
      busy: inState(NodeState.BUSY),
      paused: inState(NodeState.PAUSED),
      offline: inState(NodeState.OFFLINE),
    };
  }, [nodes]);
  return (
    <div className="totals">
      {Object.entries(totals).map(([state, total]) => (
        <button
          key={state}
          className={`total ${total ? state : ''}`}
          onClick={() => choose(`state=${state}`)}
        >
          <strong>{total.toLocaleString('en')}</strong> <span>{state}</span>
        </button>
      ))}
    </div>
  );
}

export function Fleet(): ReactNode {
  const { nodes, loaded } = useStore(fleet);
  const me = useMe();
  const [typed, setTyped] = useParam('on');
  const chosen = useMatchedNodes(typed, undefined, true);
  const [columnIds, setColumnIds] = useParam('columns', USUAL_COLUMNS);
  const [sort, setSort] = useParam('sort');
  const shown = useMemo(() => sorted(chosen.nodes ?? nodes, sort), [chosen.nodes, nodes, sort]);
  const columns = [NAME, ...COLUMNS.filter(({ id }) => words(columnIds).includes(id))];
  const flags = {
    columns: columnIds !== USUAL_COLUMNS && columns.map(({ id }) => id).join(),
    sort,
  };
  const selector = chosen.selector || 'all';
  const actions = (
    <>
      {me.admin && chosen.nodes?.length ? <LabelAction selector={selector} /> : null}
      {nodes.length > 0 && (
        <Link className="button usual" href={`/run?on=${encodeURIComponent(selector)}`}>
          <Play aria-hidden />
          Run on {chosen.selector ? 'these' : 'all'}
        </Link>
      )}
      {me.admin && <AddNode />}
    </>
  );
  return (
    <Page title="Fleet" about={loaded && count(nodes.length, 'node')} actions={actions}>
      {nodes.length === 0 ? (
        loaded ? (
          <Empty icon={Server} title="No nodes yet">
            {me.admin ? 'Add a node, and it appears here.' : 'Your roles reach none so far.'}
          </Empty>
        ) : (
          <Loading />
        )
      ) : (
        <>
          <Totals nodes={nodes} choose={setTyped} />
          <SelectorBox
            label="Selector"
            value={typed}
            onChange={setTyped}
            chosen={chosen}
            isSearch
          />
          <details className="more-fields">
            <summary>Columns and order</summary>
            <Field
              label="Show"
              type="checks"
              options={COLUMNS.map(({ id }) => id)}
              value={columnIds}
              onChange={setColumnIds}
            />
            <Field label="Sort by" options={SORT_KEYS} value={sort || 'name'} onChange={setSort} />
          </details>
          {shown.length ? (
            <Table
              label="Nodes"
              rows={shown}
              columns={columns}
              keyOf={(node) => node.id}
              sort={{ key: sort, onChange: setSort }}
            />
          ) : (
            <Empty icon={SearchX} title="No node matches" />
          )}
          <CliEquivalent command={cli(['nodes', ...(chosen.selector ? [selector] : [])], flags)} />
        </>
      )}
    </Page>
  );
}
