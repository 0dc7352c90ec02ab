import { Kind } from '@proto/common_pb';
import { type Node, NodeState } from '@proto/operator_pb';
import { Globe, Play, Plus, SearchX, Server } from 'lucide-react';
import { type ReactNode, useMemo } from 'react';
import { Link } from 'wouter';

import { operator } from '../api/client';
import { fleet } from '../api/fleet';
import { useMe } from '../api/queries';
import { useStore } from '../api/store';
import { cli } from '../text/cli';
import { count, inert, millis, words } from '../text/format';
import { nodePath } from '../text/names';
import { Action } from '../ui/Action';
import { CliEquivalent, Copyable } from '../ui/Button';
import { useParam } from '../ui/hooks';
import { Page, When } from '../ui/Page';
import { SelectorBox, useMatchedNodes } from '../ui/SelectorBox';
import { Empty, Loading } from '../ui/States';
import { type Column, Table } from '../ui/Table';
import { LabelAction, labelsOf } from './node/actions';
import { Labels, Notes, StateBadge } from './node/parts';

const COLUMNS: Column<Node>[] = [
  {
    name: 'Name',
    kind: 'lead',
    cell: (node) => (
      <div className="named">
        {node.kind === Kind.DEVICE ? (
          <Globe role="img" aria-label="Device" />
        ) : (
          <Server role="img" aria-label="Server" />
        )}
        <div>
          <Link href={nodePath(node)}>{inert(node.name)}</Link>
          <small>{inert(node.os)}</small>
          <Notes node={node} />
        </div>
      </div>
    ),
  },
  { name: 'State', kind: 'aside', cell: (node) => <StateBadge node={node} /> },
  { name: 'Labels', cell: (node) => Object.keys(node.labels).length > 0 && <Labels node={node} /> },
  { name: 'Link', cell: (node) => node.transport.toUpperCase() },
  { name: 'Version', cell: (node) => inert(node.version) },
  {
    name: 'Last seen',
    cell: (node) => (node.state === NodeState.OFFLINE ? <When ms={node.lastSeenUnixMs} /> : 'now'),
  },
];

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
  const shown = chosen.nodes ?? nodes;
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
          {shown.length ? (
            <Table label="Nodes" rows={shown} columns={COLUMNS} keyOf={(node) => node.id} />
          ) : (
            <Empty icon={SearchX} title="No node matches" />
          )}
          <CliEquivalent command={cli(['nodes', ...(chosen.selector ? [selector] : [])])} />
        </>
      )}
    </Page>
  );
}
