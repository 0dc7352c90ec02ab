// What the fleet's table can show of a node, under the names that `drover nodes` has for it.

import { Kind } from '@proto/common_pb';
import { type Node, NodeState } from '@proto/operator_pb';
import { Globe, Server } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';

import { bytes, formatDuration, inert } from '../../text/format';
import { byName, nodePath } from '../../text/names';
import { When } from '../../ui/Page';
import type { Column } from '../../ui/Table';
import { Labels, Notes, StateBadge } from './parts';

export interface NodeColumn extends Column<Node> {
  id: string;
  /** What it is sorted by. It is empty or 0 if that is not known. */
  value(node: Node): string | number;
}

export function systemOf(node: Node): string {
  return inert(`${node.os} ${node.machine?.osVersion ?? ''}`.trim());
}

/** It is that of the last heartbeat, so this computer's clock has no part in it. */
function uptimeMs(node: Node): number {
  if (node.state === NodeState.OFFLINE || !node.bootedUnixMs) return 0;
  return Math.max(0, Number(node.lastSeenUnixMs - node.bootedUnixMs));
}

function text(id: string, name: string, value: (node: Node) => string | undefined): NodeColumn {
  return { id, name, value: (node) => value(node) ?? '', cell: (node) => inert(value(node)) };
}

function amount(
  id: string,
  name: string,
  value: (node: Node) => number,
  write: (value: number) => string,
): NodeColumn {
  return { id, name, value, cell: (node) => value(node) > 0 && write(value(node)) };
}

function Name({ node }: { node: Node }): ReactNode {
  return (
    <div className="named">
      {node.kind === Kind.DEVICE ? (
        <Globe role="img" aria-label="Device" />
      ) : (
        <Server role="img" aria-label="Server" />
      )}
      <div>
        <Link href={nodePath(node)}>{inert(node.name)}</Link>
        <Notes node={node} />
      </div>
    </div>
  );
}

export const NAME: NodeColumn = {
  id: 'name',
  name: 'Name',
  kind: 'lead',
  value: (node) => node.name,
  cell: (node) => <Name node={node} />,
};

export const COLUMNS: NodeColumn[] = [
  {
    id: 'state',
    name: 'State',
    kind: 'aside',
    value: (node) => NodeState[node.state] ?? '',
    cell: (node) => <StateBadge node={node} />,
  },
  text('link', 'Link', (node) => node.transport.toUpperCase()),
  text('linked_from', 'Linked from', (node) => node.linkedFrom),
  text('address', 'Address', (node) => node.machine?.addresses[0]),
  text('os', 'OS', systemOf),
  text('kernel', 'Kernel', (node) => node.machine?.kernel),
  text('arch', 'Architecture', (node) => node.machine?.arch),
  amount('cores', 'Cores', (node) => node.machine?.cores ?? 0, String),
  amount('memory', 'Memory', (node) => Number(node.machine?.memoryBytes ?? 0), bytes),
  amount('uptime', 'Uptime', uptimeMs, formatDuration),
  text(
    'reboot_required',
    'Reboot required',
    ({ machine }) => machine && (machine.rebootRequired ? 'yes' : 'no'),
  ),
  {
    id: 'labels',
    name: 'Labels',
    value: (node) =>
      Object.entries(node.labels)
        .map((label) => label.join('='))
        .join(),
    cell: (node) => Object.keys(node.labels).length > 0 && <Labels node={node} />,
  },
  text('version', 'Version', (node) => node.version),
  {
    id: 'last_seen',
    name: 'Last seen',
    value: (node) => Number(node.lastSeenUnixMs),
    cell: (node) => (node.state === NodeState.OFFLINE ? <When ms={node.lastSeenUnixMs} /> : 'now'),
  },
];

export const USUAL_COLUMNS = 'state,link,linked_from,address,os,labels,last_seen';

/**
 * `key` is a column's id, with a leading `-` for the largest first. Nodes that lack the value come
 * last either way.
 */
export function sorted(nodes: Node[], key: string): Node[] {
  const column = [NAME, ...COLUMNS].find(({ id }) => id === key.replace(/^-/, ''));
  if (!column) return nodes;
  const direction = key.startsWith('-') ? -1 : 1;
  const compare = (a: string | number, b: string | number): number => {
    if (!a || !b) return Number(!a) - Number(!b);
    return direction * (typeof a === 'number' ? a - Number(b) : byName(a, String(b)));
  };
  return nodes
    .map((node) => ({ node, value: column.value(node) }))
    .sort((a, b) => compare(a.value, b.value))
    .map(({ node }) => node);
}
