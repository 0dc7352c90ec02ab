import { PermissionClass, type Policy, type PolicyList } from '@proto/access_pb';
import { Pencil, Plus, ShieldCheck, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { access } from '../../api/client';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { CLASSES, className } from '../../text/outcomes';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent, Copyable } from '../../ui/Button';
import type { FieldSpec, Values } from '../../ui/Fields';
import { Section } from '../../ui/Page';
import { Empty, Fetched, Warnings } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { askFirst, beganFrom, REPLACE, requireUnchanged, withName } from './replacing';
import { classesOf, NODES, selectorOf } from './Roles';

const COLUMNS: Column<Policy>[] = [
  { name: 'Name', kind: 'lead', cell: ({ name }) => <strong>{inert(name)}</strong> },
  { name: 'Covers', cell: ({ classes }) => classes.map(className).join(', ') },
  { name: 'On', cell: ({ reach }) => <span className="mono">{inert(selectorOf(reach))}</span> },
  { name: 'Webhook', cell: ({ webhook }) => inert(webhook) },
  {
    name: 'Actions',
    kind: 'actions',
    cell: (policy) => (
      <div className="buttons">
        <EditPolicy policy={policy} />
        <Action
          icon={Trash2}
          title={`Delete the policy ${policy.name}`}
          about={inert(
            `It covers ${coverage(policy)}. That work then needs no second person by it.`,
          )}
          confirm="Delete"
          isDanger
          command={() => cli(['policy', 'delete', policy.name])}
          run={() => showNothing(access.deletePolicy({ name: policy.name }))}
        />
      </div>
    ),
  },
];

/** Reading the audit log is no job, so it cannot wait for anybody. */
const OF_JOBS = CLASSES.filter((permission) => permission !== PermissionClass.AUDIT);
const COVERS: FieldSpec = {
  name: 'on',
  label: 'Covers',
  type: 'checks',
  options: OF_JOBS.map(className),
};
const WEBHOOK: FieldSpec = {
  name: 'webhook',
  label: 'Webhook',
  hint: 'Is told of each job that waits',
  type: 'code',
};

function coverage({ classes, reach, webhook }: Policy): string {
  return `${classes.map(className).join(', ')} on ${selectorOf(reach)}${webhook && `, with a webhook at ${webhook}`}`;
}

async function setPolicy({ name, on, nodes, webhook, replace }: Values): Promise<ReactNode> {
  if (!replace) {
    const old = withName((await access.listPolicies({})).policies, name);
    if (old) throw askFirst(`The policy ${old.name} exists, and covers ${coverage(old)}.`);
  }
  return showOutcome(
    await access.setPolicy({ name, classes: classesOf(on), reach: { selector: nodes }, webhook }),
  );
}

function showOutcome({ policies, replaced, warnings }: PolicyList): ReactNode {
  const notes = [...warnings];
  if (replaced)
    notes.unshift(`It replaced the policy ${replaced.name}, which covered ${coverage(replaced)}.`);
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

/** The relay shows only a webhook's origin, so it is asked to keep the rest. */
function EditPolicy({ policy }: { policy: Policy }): ReactNode {
  const { name, classes, reach } = policy;
  const keep: FieldSpec = {
    name: 'keep',
    label: `Keep the webhook at ${inert(policy.webhook)}`,
    type: 'check',
  };
  const initialKeep = policy.webhook && 'true';
  const save = async ({ on, nodes, webhook, keep, began }: Values): Promise<ReactNode> => {
    const now = withName((await access.listPolicies({})).policies, name);
    requireUnchanged(`the policy ${name}`, began, now && coverage(now));
    const edited = {
      name,
      classes: classesOf(on),
      reach: { selector: nodes },
      webhook,
      keepWebhook: Boolean(keep),
    };
    const answer = await access.setPolicy(edited);
    return showOutcome({ ...answer, replaced: undefined, policies: keep ? [] : answer.policies });
  };
  return (
    <Action
      icon={Pencil}
      title={`Edit the policy ${name}`}
      fields={({ keep: isKept = initialKeep }) => [
        { ...COVERS, initial: classes.map(className).join(',') },
        { ...NODES, initial: reach?.selector },
        ...(policy.webhook ? [{ ...keep, initial: initialKeep }] : []),
        ...(isKept ? [] : [WEBHOOK]),
        beganFrom(coverage(policy)),
      ]}
      confirm="Save"
      command={({ on, nodes, webhook, keep }) =>
        cli(['policy', 'set', name], { on, nodes, webhook: keep ? 'ITS_WHOLE_ADDRESS' : webhook })
      }
      run={save}
    />
  );
}

export function Policies(): ReactNode {
  const set = (
    <Action
      label="Set a policy"
      icon={Plus}
      variant="primary"
      title="Set a policy"
      about="Such work then waits for a second person. A policy on changes also covers commands, shells and uploads."
      fields={[
        { name: 'name', label: 'Name', required: true },
        { ...COVERS, initial: 'change' },
        NODES,
        WEBHOOK,
        REPLACE,
      ]}
      confirm="Set"
      command={({ name = '', on, nodes, webhook }) =>
        cli(['policy', 'set', name], { on, nodes, webhook })
      }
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
      <CliEquivalent command="drover policy list" />
    </Section>
  );
}
