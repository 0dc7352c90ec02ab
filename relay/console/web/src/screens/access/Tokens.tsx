import { PermissionClass, type Token } from '@proto/access_pb';
import { Plus, Ticket, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { access } from '../../api/client';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert, millis } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent, Copyable } from '../../ui/Button';
import { useNow } from '../../ui/hooks';
import { Badge, Section, When } from '../../ui/Page';
import { Empty, Fetched, Warnings } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { NODES, selectorOf, useRoleNames } from './Roles';

function Create(): ReactNode {
  return (
    <Action
      label="Make a token"
      icon={Plus}
      variant="primary"
      title="Make a token"
      about="It can never do more than you can."
      fields={[
        { name: 'name', label: 'Name', placeholder: 'ci' },
        { name: 'role', label: 'Role', options: useRoleNames(), initial: 'viewer' },
        NODES,
        {
          name: 'expires',
          label: 'Expires after',
          options: ['30d', '1h', '1d', '7d', '90d', '365d'],
        },
        {
          name: 'forModel',
          label: 'For a model',
          hint: 'It approves nothing. What is no look waits for you.',
          type: 'check',
        },
      ]}
      confirm="Make it"
      command={(values) =>
        cli(['token', 'create'], { ...values, forModel: Boolean(values.forModel) })
      }
      run={async ({ name, role, nodes, expires = '', forModel }) => {
        const { secret, warnings } = await access.createToken({
          name,
          role,
          selector: nodes,
          model: forModel
            ? { name: 'mcp', unasked: [PermissionClass.LOOK], browses: true }
            : undefined,
          expiresInMs: BigInt(millis(expires)),
        });
        return (
          <>
            <Warnings warnings={warnings} />
            <p>
              Use it as <code>DROVER_TOKEN</code>. It is shown only now.
            </p>
            <Copyable label="The token" text={secret} />
          </>
        );
      }}
    />
  );
}

export function Tokens(): ReactNode {
  const list = useStored(['tokens'], (signal) => access.listTokens({}, { signal }));
  const now = useNow();
  const endOf = (token: Token): string | false =>
    token.revoked ? 'revoked' : token.expiresUnixMs < now && 'expired';
  const revoke = ({ id, name }: Token): ReactNode => (
    <Action
      icon={Trash2}
      title={`Revoke ${name}`}
      about="Whatever uses it is cut off at once."
      confirm="Revoke"
      isDanger
      command={() => cli(['token', 'revoke', id])}
      run={() => showNothing(access.revokeToken({ name: id }))}
    />
  );
  const columns: Column<Token>[] = [
    {
      name: 'Name',
      kind: 'lead',
      cell: (token) => (
        <span className="row">
          <strong>{inert(token.name)}</strong>
          {token.model && <Badge tone="quiet">for a model</Badge>}
          {endOf(token) && <Badge tone="quiet">{endOf(token)}</Badge>}
        </span>
      ),
    },
    { name: 'Role', cell: ({ role, reach }) => inert(`${role} on ${selectorOf(reach)}`) },
    { name: 'Of', cell: ({ creator }) => inert(creator) },
    { name: 'Expires', cell: (token) => !token.revoked && <When ms={token.expiresUnixMs} /> },
    { name: 'Actions', kind: 'actions', cell: (token) => !endOf(token) && revoke(token) },
  ];
  return (
    <Section title="Tokens" actions={<Create />}>
      <Fetched query={list}>
        {({ tokens: rows }) =>
          rows.length ? (
            <Table label="Tokens" {...{ rows, columns }} keyOf={({ id }) => id} />
          ) : (
            <Empty icon={Ticket} title="No tokens yet">
              A token lets a script act with a part of your rights.
            </Empty>
          )
        }
      </Fetched>
      <CliEquivalent command="drover token list" />
    </Section>
  );
}
