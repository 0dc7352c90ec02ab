import type { Secret } from '@proto/operator_pb';
import { Eye, KeyRound, LockOpen, Plus, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { operator } from '../api/client';
import { useMe, useStored } from '../api/queries';
import { cli } from '../text/cli';
import { inert } from '../text/format';
import { foldNames } from '../text/names';
import { Action, quietly } from '../ui/Action';
import { Cli, Copyable } from '../ui/Button';
import { Badge, Page, Section, When } from '../ui/Page';
import { Empty, Fetched, Forbidden } from '../ui/States';
import { type Column, Table } from '../ui/Table';

function columnsOf(all: Secret[]): Column<Secret>[] {
  const actions = ({ name, nodes }: Secret): ReactNode => {
    // A node tells several values of one name apart.
    const hasOthers = all.filter((other) => other.name === name).length > 1;
    const node = hasOthers ? nodes[0] : undefined;
    if (hasOthers && !node) return null;
    return (
      <div className="buttons">
        <Action
          icon={Eye}
          title={`Reveal ${name}`}
          about="The audit log records that you saw it."
          confirm="Reveal"
          command={() => cli(['secret', 'reveal', name], { node })}
          run={async () => <Copyable label="The value" text={(await operator.revealSecret({ name, node })).value} />}
        />
        <Action
          icon={Trash2}
          title={`Delete ${name}`}
          about="Changes that name it fail from then on."
          confirm="Delete"
          isDanger
          command={() => cli(['secret', 'delete', name], { node })}
          run={() => quietly(operator.deleteSecret({ name, node }))}
        />
      </div>
    );
  };
  return [
    { name: 'Name', kind: 'lead', cell: ({ name }) => <strong className="mono">{inert(name)}</strong> },
    { name: 'For', cell: ({ selector }) => <span className="mono">{inert(selector)}</span> },
    { name: 'Nodes now', cell: ({ nodes }) => <span className="mono clamp">{inert(foldNames(nodes)) || 'none'}</span> },
    {
      name: 'Origin',
      cell: (secret) => (
        <span>
          {secret.generated ? 'generated' : 'set'} by {inert(secret.setBy)}, <When ms={secret.setUnixMs} />
        </span>
      ),
    },
    { name: 'Actions', kind: 'actions', cell: actions },
  ];
}

function Vault(): ReactNode {
  const { data } = useStored(['vault'], (signal) => operator.vault({}, { signal }));
  const unlock = (
    <Action
      label="Unlock"
      icon={LockOpen}
      title="Unlock the vault"
      fields={[{ name: 'passphrase', label: 'Passphrase', type: 'password', required: true }]}
      confirm="Unlock"
      command={() => 'drover vault unlock'}
      run={({ passphrase = '' }) => quietly(operator.vault({ order: { case: 'unlock', value: passphrase } }))}
    />
  );
  return (
    data && (
      <Section title="The vault" actions={!data.open && unlock}>
        <p className="row">
          <Badge tone={data.open ? 'good' : 'bad'}>{data.open ? 'open' : 'locked'}</Badge>
          <span className="soft">It opens by {inert(data.methods.join(', '))}.</span>
        </p>
      </Section>
    )
  );
}

function SetSecret(): ReactNode {
  return (
    <Action
      label="Set a secret"
      icon={Plus}
      look="primary"
      title="Set a secret"
      fields={[
        { name: 'name', label: 'Name', type: 'code', placeholder: 'api_key', required: true },
        {
          name: 'nodes',
          label: 'For nodes',
          hint: 'Names, or labels that admins gave',
          type: 'code',
          placeholder: 'env=prod',
          required: true,
        },
        { name: 'value', label: 'Value', hint: 'Left empty, the relay makes one up', type: 'lines' },
      ]}
      confirm="Keep it"
      command={({ name = '', nodes, value }) => cli(['secret', 'set', name], { nodes, generate: !value })}
      run={({ name, nodes, value }) =>
        quietly(operator.setSecret({ name, selector: nodes, value: value?.replace(/\n$/, '') || undefined }))
      }
    />
  );
}

function List(): ReactNode {
  return (
    <Fetched query={useStored(['secrets'], (signal) => operator.listSecrets({}, { signal }))}>
      {({ secrets }) =>
        secrets.length ? (
          <Table
            label="Secrets"
            rows={secrets}
            columns={columnsOf(secrets)}
            keyOf={({ name, selector }) => `${name} ${selector}`}
          />
        ) : (
          <Empty icon={KeyRound} title="No secrets yet">
            A change names one as <code>{'{{secret:NAME}}'}</code>, and output has it masked.
          </Empty>
        )
      }
    </Fetched>
  );
}

export function Secrets(): ReactNode {
  const me = useMe();
  if (!me.may('SECRETS'))
    return (
      <Page title="Secrets">
        <Forbidden>
          Secrets need the class <code>secrets</code>.
        </Forbidden>
      </Page>
    );
  return (
    <Page
      title="Secrets"
      about="Sealed on the relay, and given only to the nodes that each is for."
      actions={<SetSecret />}
    >
      <List />
      <Cli command="drover secret list" />
      {me.admin && <Vault />}
    </Page>
  );
}
