import { type Node, NodeState } from '@proto/operator_pb';
import type { ReactNode } from 'react';
import { Link } from 'wouter';

import { inConsoleTerms } from '../../text/advice';
import { inert } from '../../text/format';
import type { Tone } from '../../text/outcomes';
import { Badge } from '../../ui/Page';

const TONES: Partial<Record<NodeState, Tone>> = {
  [NodeState.READY]: 'good',
  [NodeState.BUSY]: 'busy',
  [NodeState.OFFLINE]: 'bad',
};

export function StateBadge({ node }: { node: Node }): ReactNode {
  return <Badge tone={TONES[node.state] ?? 'warn'}>{NodeState[node.state]?.toLowerCase()}</Badge>;
}

export function Labels({ node }: { node: Node }): ReactNode {
  return (
    <span className="labels">
      {Object.entries(node.labels).map(([key, value]) => (
        <Link key={key} href={`/?on=${encodeURIComponent(`${key}=${value}`)}`}>
          {inert(`${key}=${value}`)}
        </Link>
      ))}
    </span>
  );
}

export function Notes({ node }: { node: Node }): ReactNode {
  const plain = [
    node.machine?.rebootRequired && 'reboot required',
    node.readOnly && 'read-only',
    node.owner && `signed in as ${node.owner}`,
  ]
    .filter(Boolean)
    .join('; ');
  return (
    <>
      {plain && <small>{inert(plain)}</small>}
      {node.notes.map((note) => (
        <small key={note.code} className="noted">
          {inConsoleTerms(inert(note.message))}
        </small>
      ))}
    </>
  );
}
