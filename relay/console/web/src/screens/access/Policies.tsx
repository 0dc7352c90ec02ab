import type { Policy } from '@proto/access_pb';
import { Plus, ShieldCheck, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { access } from '../../api/client';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { CLASSES, className } from '../../text/outcomes';
import { Action, quietly } from '../../ui/Action';
import { Cli } from '../../ui/Button';
import { Section } from '../../ui/Page';
import { Empty, Fetched } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { classesOf, NODES, placeOf, warned } from './Roles';

const COLUMNS: Column<Policy>[] = [
  { name: 'Name', kind: 'lead', cell: ({ name }) => <strong>{inert(name)}</strong> },
  { name: 'Covers', cell: ({ classes }) => classes.map(className).join(', ') },
  { name: 'On', cell: ({ reach }) => <span className="mono">{inert(placeOf(reach))}</span> },
  { name: 'Webhook', cell: ({ webhook }) => inert(webhook) },
  {
    name: 'Actions',
    kind: 'actions',
    cell: ({ name }) => (
      <Action
        icon={Trash2}
        title={`Delete the policy ${name}`}
        confirm="Delete"
        isDanger
        command={() => cli(['policy', 'delete', name])}
        run={() => quietly(access.deletePolicy({ name }))}
      />
    ),
  },
];

export function Policies(): ReactNode {
  const set = (
    <Action
      label="Set a policy"
      icon={Plus}
      look="primary"
      title="Set a policy"
      about="Such work then waits for a second person. A policy on changes also covers commands, shells and uploads."
      fields={[
        { name: 'name', label: 'Name', required: true },
        { name: 'on', label: 'Covers', type: 'checks', options: CLASSES.map(className), initial: 'change' },
        NODES,
        { name: 'webhook', label: 'Webhook', hint: 'Is told of each job that waits', type: 'code' },
      ]}
      confirm="Set"
      command={({ name = '', ...flags }) => cli(['policy', 'set', name], flags)}
      run={({ name, on, nodes, webhook }) =>
        warned(access.setPolicy({ name, classes: classesOf(on), reach: { selector: nodes }, webhook }))
      }
    />
  );
  return (
    <Section title="Policies" actions={set}>
      <Fetched query={useStored(['policies'], (signal) => access.listPolicies({}, { signal }))}>
        {({ policies }) =>
          policies.length ? (
            <Table label="Policies" rows={policies} columns={COLUMNS} keyOf={({ name }) => name} />
          ) : (
            <Empty icon={ShieldCheck} title="No policies yet">
              Nothing needs a second person.
            </Empty>
          )
        }
      </Fetched>
      <Cli command="drover policy list" />
    </Section>
  );
}
