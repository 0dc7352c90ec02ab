import type { ListedInvite } from '@proto/operator_pb';
import { Ticket, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { operator } from '../../api/client';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent } from '../../ui/Button';
import { Section, When } from '../../ui/Page';
import { Empty, Fetched } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';

function labelsOf({ labels }: ListedInvite): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(' ');
}

function Revoke({ id }: { id: string }): ReactNode {
  return (
    <Action
      icon={Trash2}
      title={`Revoke ${id}`}
      about="No further node can join with it. The nodes that have joined stay."
      confirm="Revoke"
      isDanger
      command={() => cli(['invites', 'revoke', id])}
      run={() => showNothing(operator.revokeInvite({ name: id }))}
    />
  );
}

const COLUMNS: Column<ListedInvite>[] = [
  { name: 'Invite', kind: 'lead', cell: ({ id }) => <strong className="mono">{id}</strong> },
  { name: 'By', cell: ({ madeBy }) => inert(madeBy) },
  { name: 'Uses left', cell: ({ usesLeft }) => String(usesLeft) },
  { name: 'Labels', cell: (invite) => <span className="mono">{inert(labelsOf(invite))}</span> },
  { name: 'Expires', cell: ({ expiresUnixMs }) => <When ms={expiresUnixMs} /> },
  { name: 'Actions', kind: 'actions', cell: ({ id }) => <Revoke id={id} /> },
];

export function Invites(): ReactNode {
  return (
    <Section title="Invites">
      <Fetched query={useStored(['invites'], (signal) => operator.listInvites({}, { signal }))}>
        {({ invites }) =>
          invites.length ? (
            <Table label="Invites" rows={invites} columns={COLUMNS} keyOf={({ id }) => id} />
          ) : (
            <Empty icon={Ticket} title="No invite is open">
              Adding a node to the fleet makes one.
            </Empty>
          )
        }
      </Fetched>
      <CliEquivalent command="drover invites" />
    </Section>
  );
}
