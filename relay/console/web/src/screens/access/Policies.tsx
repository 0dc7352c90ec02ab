import { Class, type Policy } from '@proto/access_pb';
import { Plus, ShieldCheck, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { access } from '../../api/client';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { CLASSES, className } from '../../text/outcomes';
import { Action, quietly } from '../../ui/Action';
import { Cli, Copyable } from '../../ui/Button';
import type { Values } from '../../ui/Fields';
import { Section } from '../../ui/Page';
import { Empty, Fetched, Warnings } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { askFirst, REPLACE, withName } from './replacing';
import { classesOf, NODES, placeOf } from './Roles';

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

/** Reading the audit log is no job, so it cannot wait for anybody. */
const OF_JOBS = CLASSES.filter((work) => work !== Class.AUDIT);

function coverage({ classes, reach, webhook }: Policy): string {
  return `${classes.map(className).join(', ')} on ${placeOf(reach)}${webhook && `, with a webhook at ${webhook}`}`;
}

async function setPolicy({ name, on, nodes, webhook, replace }: Values): Promise<ReactNode> {
  if (!replace) {
    const old = withName((await access.listPolicies({})).policies, name);
    if (old) throw askFirst(`The policy ${old.name} exists, and covers ${coverage(old)}.`);
  }
  const { policies, replaced, warnings } = await access.setPolicy({
    name,
    classes: classesOf(on),
    reach: { selector: nodes },
    webhook,
  });
  const notes = [...warnings];
  if (replaced) notes.unshift(`It replaced the policy ${replaced.name}, which covered ${coverage(replaced)}.`);
  const secret = policies[0]?.webhookSecret;
  if (!notes.length && !secret) return undefined;
  return (
    <>
      <Warnings warnings={notes} />
      {secret && (
        <>
          <p>The receiver can check the webhook’s signatures with this secret.</p>
          <Copyable label="The webhook’s secret" text={secret} />
        </>
      )}
    </>
  );
}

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
        { name: 'on', label: 'Covers', type: 'checks', options: OF_JOBS.map(className), initial: 'change' },
        NODES,
        { name: 'webhook', label: 'Webhook', hint: 'Is told of each job that waits', type: 'code' },
        REPLACE,
      ]}
      confirm="Set"
      command={({ name = '', on, nodes, webhook }) => cli(['policy', 'set', name], { on, nodes, webhook })}
      run={setPolicy}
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
