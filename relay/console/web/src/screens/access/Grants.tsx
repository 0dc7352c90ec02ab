import type { Grant } from '@proto/access_pb';
import { Plus, ShieldPlus, Trash2, Users } from 'lucide-react';
import type { ReactNode } from 'react';

import { access } from '../../api/client';
import { useMe, useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent } from '../../ui/Button';
import { Section, When } from '../../ui/Page';
import { Empty, Fetched } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { NODES, selectorOf, showWarnings, useRoleNames } from './Roles';

export function GrantAction({ holder }: { holder?: string }): ReactNode {
  return (
    <Action
      {...(holder
        ? { icon: ShieldPlus }
        : { icon: Plus, label: 'Grant a role', variant: 'primary' })}
      title={holder ? `Grant ${holder} a role` : 'Grant a role'}
      fields={[
        ...(holder
          ? []
          : [{ name: 'who', label: 'To', hint: 'A person, or group:NAME', required: true }]),
        { name: 'role', label: 'Role', options: useRoleNames(), initial: 'viewer' },
        NODES,
      ]}
      confirm="Grant"
      command={({ who = holder ?? '', role = '', nodes }) => cli(['grant', who, role], { nodes })}
      run={({ who = holder, role, nodes }) =>
        showWarnings(access.addGrant({ holder: who, role, selector: nodes }))
      }
    />
  );
}

function Withdraw({
  grant: { holder, holderName, role, reach, sharedBy },
}: {
  grant: Grant;
}): ReactNode {
  const who = holderName || holder;
  const selector = reach?.selector;
  return (
    <Action
      icon={Trash2}
      title={`Take ${role} from ${who}`}
      about="What they have open by this role ends at once."
      confirm="Take it away"
      isDanger
      command={() =>
        sharedBy
          ? cli(['unshare', selectorOf(reach)], { with: who })
          : cli(['ungrant', who, role], { nodes: selectorOf(reach) })
      }
      run={() =>
        showNothing(
          sharedBy
            ? access.unshare({ holder, selector })
            : access.removeGrant({ holder, role, selector: selectorOf(reach) }),
        )
      }
    />
  );
}

export function Grants(): ReactNode {
  const me = useMe();
  const list = useStored(['grants'], (signal) => access.listGrants({}, { signal }));
  const columns: Column<Grant>[] = [
    {
      name: 'Holder',
      kind: 'lead',
      cell: ({ holder, holderName }) => <strong>{inert(holderName || holder)}</strong>,
    },
    { name: 'Role', cell: ({ role }) => inert(role) },
    { name: 'On', cell: ({ reach }) => <span className="mono">{inert(selectorOf(reach))}</span> },
    {
      name: 'Origin',
      cell: (grant) => (
        <span>
          {grant.sharedBy ? 'shared' : 'granted'} by {inert(grant.madeBy)},{' '}
          <When ms={grant.madeUnixMs} />
        </span>
      ),
    },
    {
      name: 'Actions',
      kind: 'actions',
      cell: (grant) =>
        (grant.sharedBy ? grant.madeBy === me.name : me.admin) && <Withdraw grant={grant} />,
    },
  ];
  return (
    <Section title="Grants" actions={me.admin && <GrantAction />}>
      <Fetched query={list}>
        {({ grants: rows }) =>
          rows.length ? (
            <Table
              label="Grants"
              {...{ rows, columns }}
              keyOf={({ holder, role, reach, sharedBy }) =>
                [holder, role, reach?.selector, sharedBy].join(' ')
              }
            />
          ) : (
            <Empty icon={Users} title="No grants yet">
              Only the owner has rights until somebody is granted a role.
            </Empty>
          )
        }
      </Fetched>
      <CliEquivalent command="drover grants" />
    </Section>
  );
}
