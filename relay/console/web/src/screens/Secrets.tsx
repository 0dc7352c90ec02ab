import type { Secret } from '@proto/operator_pb';
import { Eye, KeyRound, LockOpen, Pencil, Plus, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { operator } from '../api/client';
import { DroverError } from '../api/errors';
import { useMe, useStored } from '../api/queries';
import { cli } from '../text/cli';
import { inert } from '../text/format';
import { foldNames } from '../text/names';
import { Action, showNothing } from '../ui/Action';
import { CliEquivalent, Copyable } from '../ui/Button';
import type { FieldSpec, Values } from '../ui/Fields';
import { Badge, Page, Section, When } from '../ui/Page';
import { Empty, Fetched, Forbidden, Warnings } from '../ui/States';
import { type Column, Table } from '../ui/Table';
import { askFirst, REPLACE } from './access/replacing';

/** Says what happens to a change that names the secret once this value is gone. */
function afterDeleting({ nodes, fallbackNodes }: Secret): string {
  if (!nodes.length) return 'No node is given this value now.';
  const fallingBack = new Set(fallbackNodes);
  const without = nodes.filter((node) => !fallingBack.has(node));
  const sentences = [];
  if (fallbackNodes.length)
    sentences.push(`On ${foldNames(fallbackNodes)} an older value is then in use again.`);
  if (without.length)
    sentences.push(`On ${foldNames(without)}, changes that name it fail from then on.`);
  return inert(sentences.join(' '));
}

const NODES: FieldSpec = {
  name: 'nodes',
  label: 'For nodes',
  hint: 'Names, or labels that admins gave',
  type: 'code',
  placeholder: 'env=prod',
  required: true,
};

function describeReplaced({ selector, setBy }: Secret): string {
  return `It replaced the value for ${selector} that ${setBy} set.`;
}

/** The new value is set before the old one goes, so that no node is ever without one by mistake. */
async function editSecret(
  { name, id, selector }: Secret,
  { nodes, value = '' }: Values,
): Promise<ReactNode> {
  if (!value && nodes === selector) return undefined;
  const others = (await operator.listSecrets({})).secrets.filter(
    (other) => other.name === name && other.id !== id,
  );
  if (others.some((other) => other.selector === nodes))
    throw new DroverError(
      'exists',
      `${name} has another value for ${nodes}, so nothing was changed; edit or delete that one`,
    );
  const newValue = value
    ? value.replace(/\n$/, '')
    : (await operator.revealSecret({ name, id })).value;
  const { replaced, warnings } = await operator.setSecret({
    name,
    selector: nodes,
    value: newValue,
  });
  // Without other values, the warnings can only be of the old one, which goes now.
  const notes = [
    ...replaced.filter((old) => old.id !== id).map(describeReplaced),
    ...(others.length ? warnings : []),
  ];
  if (!replaced.some((old) => old.id === id))
    notes.push(...(await operator.deleteSecret({ name, id })).warnings);
  return notes.length ? <Warnings warnings={notes} /> : undefined;
}

function columnsOf(all: Secret[]): Column<Secret>[] {
  const actions = (secret: Secret): ReactNode => {
    const { name, id, selector } = secret;
    const hasOthers = all.some((other) => other.name === name && other.id !== id);
    const title = inert(hasOthers ? `${name} for ${selector}` : name);
    const flags = { id: hasOthers ? String(id) : undefined };
    return (
      <div className="buttons">
        <Action
          icon={Eye}
          title={`Reveal ${title}`}
          about="The audit log records that you saw it."
          confirm="Reveal"
          command={() => cli(['secret', 'reveal', name], flags)}
          run={async () => (
            <Copyable label="The value" text={(await operator.revealSecret({ name, id })).value} />
          )}
        />
        <Action
          icon={Pencil}
          title={`Edit ${title}`}
          about="A new value takes the place of the old one for good. Nodes that you leave out are given it no more."
          fields={[
            { ...NODES, initial: selector },
            {
              name: 'value',
              label: 'New value',
              hint: 'Left empty, the value stays. The audit log then records that this page has read it.',
              type: 'lines',
            },
          ]}
          confirm="Save"
          command={({ nodes }) => cli(['secret', 'set', name], { nodes })}
          run={(values) => editSecret(secret, values)}
        />
        <Action
          icon={Trash2}
          title={`Delete ${title}`}
          about={afterDeleting(secret)}
          confirm="Delete"
          isDanger
          command={() => cli(['secret', 'delete', name], flags)}
          run={() => showNothing(operator.deleteSecret({ name, id }))}
        />
      </div>
    );
  };
  return [
    {
      name: 'Name',
      kind: 'lead',
      cell: ({ name }) => <strong className="mono">{inert(name)}</strong>,
    },
    { name: 'For', cell: ({ selector }) => <span className="mono">{inert(selector)}</span> },
    {
      name: 'Nodes now',
      cell: ({ nodes }) => <span className="mono clamp">{inert(foldNames(nodes)) || 'none'}</span>,
    },
    {
      name: 'Origin',
      cell: (secret) => (
        <span>
          {secret.generated ? 'generated' : 'set'} by {inert(secret.setBy)},{' '}
          <When ms={secret.setUnixMs} />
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
      run={({ passphrase = '' }) =>
        showNothing(operator.vault({ order: { case: 'unlock', value: passphrase } }))
      }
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

async function setSecret({
  name,
  nodes,
  value = '',
  generate,
  replace,
}: Values): Promise<ReactNode> {
  if (generate && value)
    throw new DroverError('invalid', 'Either give a value or have one made up, not both.');
  if (!generate && !value)
    throw new DroverError('invalid', 'Give a value, or tick “Make one up instead”.');
  if (!replace) {
    const { secrets } = await operator.listSecrets({});
    const scopes = secrets.filter((old) => old.name === name).map((old) => old.selector);
    if (scopes.length)
      throw askFirst(
        `The secret ${name} has a value for ${scopes.join('; ')}. A node is given the one set last.`,
      );
  }
  const { replaced, warnings } = await operator.setSecret({
    name,
    selector: nodes,
    value: generate ? undefined : value.replace(/\n$/, ''),
    replace: Boolean(replace),
  });
  const notes = [...replaced.map(describeReplaced), ...warnings];
  return notes.length ? <Warnings warnings={notes} /> : undefined;
}

function SetSecret(): ReactNode {
  return (
    <Action
      label="Set a secret"
      icon={Plus}
      variant="primary"
      title="Set a secret"
      fields={[
        { name: 'name', label: 'Name', type: 'code', placeholder: 'api_key', required: true },
        NODES,
        { name: 'value', label: 'Value', type: 'lines' },
        { name: 'generate', label: 'Make one up instead', type: 'check' },
        REPLACE,
      ]}
      confirm="Keep it"
      command={({ name = '', nodes, generate, replace }) =>
        cli(['secret', 'set', name], {
          nodes,
          generate: Boolean(generate),
          replace: Boolean(generate && replace),
        })
      }
      run={setSecret}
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
            keyOf={({ id }) => String(id)}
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
      <CliEquivalent command="drover secret list" />
      {me.admin && <Vault />}
    </Page>
  );
}
