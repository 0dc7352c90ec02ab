import type { ListedPerson } from '@proto/people_pb';
import { Settings2, UserPlus } from 'lucide-react';
import type { ReactNode } from 'react';

import { access, people } from '../../api/client';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Action, quietly } from '../../ui/Action';
import { Cli, Copyable } from '../../ui/Button';
import { Badge, Section } from '../../ui/Page';
import { Fetched } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { GrantAction } from './Grants';
import { REVOKE_TOKENS, revokeTokensOf } from './leftoverTokens';
import { placeOf } from './Roles';

const ACTS = {
  'sign-out': 'signOut',
  disable: 'disable',
  enable: 'enable',
  'reset-totp': 'resetTotp',
  remove: 'remove',
} as const;
/** These end sign-ins and leave tokens, unless they are asked to. */
const LEAVE_TOKENS = ['sign-out', 'reset-password'];

/** Makes a password up, and shows it once it is set. */
async function withPassword(name: string, set: (password: string) => Promise<unknown>): Promise<ReactNode> {
  const password = [...crypto.getRandomValues(new Uint8Array(24))].map((byte) => (byte % 32).toString(32)).join('');
  await set(password);
  return (
    <>
      <p>Give {inert(name)} this password. It is shown only now.</p>
      <Copyable label="The password" text={password} />
    </>
  );
}

function Manage({ person: { id, name, active, issuer } }: { person: ListedPerson }): ReactNode {
  const options = [
    'sign-out',
    active ? 'disable' : 'enable',
    ...(issuer ? [] : ['reset-password', 'reset-totp']),
    'remove',
  ];
  return (
    <Action
      icon={Settings2}
      title={`Manage ${name}`}
      about="Their sign-ins, and whatever they have open, end within seconds."
      fields={[{ name: 'act', label: 'What to do', options }, REVOKE_TOKENS]}
      confirm="Do it"
      isDanger
      command={({ act = '', revokeTokens }) =>
        cli(['people', act, name]) + (revokeTokens && LEAVE_TOKENS.includes(act) ? ' --revoke-tokens' : '')
      }
      run={async ({ act, revokeTokens }) => {
        if (revokeTokens) await revokeTokensOf(id);
        return act === 'reset-password'
          ? withPassword(name, (value) => people.changePerson({ person: id, act: { case: 'resetPassword', value } }))
          : quietly(people.changePerson({ person: id, act: { case: ACTS[act as keyof typeof ACTS], value: {} } }));
      }}
    />
  );
}

export function People(): ReactNode {
  const list = useStored(['people'], (signal) => people.listPeople({}, { signal }));
  const grants = useStored(['grants'], (signal) => access.listGrants({}, { signal })).data?.grants ?? [];
  const rolesOf = ({ id, name, groups }: ListedPerson): string => {
    const held = grants.filter(
      ({ holder, sharedBy }) => !sharedBy && (holder === id || groups.some((group) => holder === `group:${group}`)),
    );
    return [
      ...(name === 'owner' ? ['admin'] : []),
      ...held.map(({ role, reach }) => `${role} on ${placeOf(reach)}`),
    ].join('; ');
  };
  const columns: Column<ListedPerson>[] = [
    {
      name: 'Name',
      kind: 'lead',
      cell: ({ name, active }) => (
        <span className="row">
          <strong>{inert(name)}</strong>
          {!active && <Badge tone="bad">disabled</Badge>}
        </span>
      ),
    },
    { name: 'Roles', cell: (person) => inert(rolesOf(person)) || <span className="soft">none</span> },
    {
      name: 'Signs in with',
      cell: ({ issuer, totp }) => inert(issuer) || (totp ? 'a password and a code' : 'a password'),
    },
    { name: 'Sign-ins', cell: ({ signIns }) => String(signIns) },
    {
      name: 'Actions',
      kind: 'actions',
      cell: (person) =>
        person.name !== 'owner' && (
          <div className="buttons">
            <GrantAction holder={person.name} />
            <Manage person={person} />
          </div>
        ),
    },
  ];
  const add = (
    <Action
      label="Add a person"
      icon={UserPlus}
      look="primary"
      title="Add a person"
      about="They sign in with a password, and have no rights until you grant some. People from your provider appear by themselves."
      fields={[{ name: 'name', label: 'Name', required: true }]}
      confirm="Add"
      command={({ name = '' }) => cli(['people', 'add', name])}
      run={({ name = '' }) => withPassword(name, (password) => people.addPerson({ name, password }))}
    />
  );
  return (
    <Section title="People" actions={add}>
      <Fetched query={list}>
        {({ people: rows }) => <Table label="People" {...{ rows, columns }} keyOf={({ id }) => id} />}
      </Fetched>
      <Cli command="drover people" />
    </Section>
  );
}
