import type { ListedPerson } from '@proto/people_pb';
import { Settings2, UserPlus } from 'lucide-react';
import { type ReactNode, useState } from 'react';

import { access, people } from '../../api/client';
import { useMe, useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent, Copyable } from '../../ui/Button';
import type { FieldSpec } from '../../ui/Fields';
import { Badge, Section } from '../../ui/Page';
import { Fetched } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { GrantAction } from './Grants';
import { REVOKE_TOKENS, revokeTokensOf } from './leftoverTokens';
import { selectorOf } from './Roles';

const ACTS = {
  'sign-out': 'signOut',
  disable: 'disable',
  enable: 'enable',
  'reset-totp': 'resetTotp',
  remove: 'remove',
} as const;
/** These end sign-ins and leave tokens, unless they are asked to. */
const LEAVE_TOKENS = ['sign-out', 'reset-password'];

const EFFECTS: Record<string, string> = {
  'sign-out': 'Their sign-ins, and whatever they have open, end within seconds.',
  disable: 'Their sign-ins end within seconds, and they cannot sign in until they are enabled.',
  enable: 'They can sign in again.',
  'reset-password':
    'They get a new password. Their sign-ins as an operator end, and those of their nodes stay.',
  'reset-totp':
    'Their second factor is removed, so the password is enough. Their sign-ins stay; sign-out ends those.',
  remove: 'They are removed for good, and their sign-ins end within seconds.',
};
const SAVED: FieldSpec = {
  name: 'saved',
  label: 'I have saved this password',
  type: 'check',
  required: true,
};

function newPassword(): string {
  return [...crypto.getRandomValues(new Uint8Array(24))]
    .map((byte) => (byte % 32).toString(32))
    .join('');
}

/** Makes a password up, and shows it once it is set. */
async function withPassword(
  name: string,
  set: (password: string) => Promise<unknown>,
): Promise<ReactNode> {
  const password = newPassword();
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
  const isMe = useMe().name === name;
  // Resetting one's own password ends this very sign-in, so that password is shown beforehand.
  const [ownPassword] = useState(newPassword);
  const isOwnReset = (act?: string): boolean => isMe && act === 'reset-password';
  const reset = (value: string): Promise<unknown> =>
    people.changePerson({ person: id, act: { case: 'resetPassword', value } });
  return (
    <Action
      icon={Settings2}
      title={`Manage ${name}`}
      about={({ act = '' }) =>
        isOwnReset(act) ? (
          <div className="stack">
            You are signed out at once. This will be your password, and it is shown only now.
            <Copyable label="The password" text={ownPassword} />
          </div>
        ) : (
          `${isMe ? 'This is your own account. ' : ''}${EFFECTS[act]}`
        )
      }
      fields={({ act }) => [
        { name: 'act', label: 'What to do', options },
        REVOKE_TOKENS,
        ...(isOwnReset(act) ? [SAVED] : []),
      ]}
      confirm="Do it"
      isDanger
      command={({ act = '', revokeTokens }) =>
        cli(['people', act, name]) +
        (revokeTokens && LEAVE_TOKENS.includes(act) ? ' --revoke-tokens' : '')
      }
      run={async ({ act, revokeTokens }) => {
        if (revokeTokens) await revokeTokensOf(id);
        if (isOwnReset(act)) return showNothing(reset(ownPassword));
        return act === 'reset-password'
          ? withPassword(name, reset)
          : showNothing(
              people.changePerson({
                person: id,
                act: { case: ACTS[act as keyof typeof ACTS], value: {} },
              }),
            );
      }}
    />
  );
}

export function People(): ReactNode {
  const list = useStored(['people'], (signal) => people.listPeople({}, { signal }));
  const grants =
    useStored(['grants'], (signal) => access.listGrants({}, { signal })).data?.grants ?? [];
  const rolesOf = ({ id, name, groups }: ListedPerson): string => {
    const held = grants.filter(
      ({ holder, sharedBy }) =>
        !sharedBy && (holder === id || groups.some((group) => holder === `group:${group}`)),
    );
    return [
      ...(name === 'owner' ? ['admin'] : []),
      ...held.map(({ role, reach }) => `${role} on ${selectorOf(reach)}`),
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
    {
      name: 'Roles',
      cell: (person) => inert(rolesOf(person)) || <span className="soft">none</span>,
    },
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
      variant="primary"
      title="Add a person"
      about="They sign in with a password, and have no rights until you grant some. People from your provider appear by themselves."
      fields={[{ name: 'name', label: 'Name', required: true }]}
      confirm="Add"
      command={({ name = '' }) => cli(['people', 'add', name])}
      run={({ name = '' }) =>
        withPassword(name, (password) => people.addPerson({ name, password }))
      }
    />
  );
  return (
    <Section title="People" actions={add}>
      <Fetched query={list}>
        {({ people: rows }) => (
          <Table label="People" {...{ rows, columns }} keyOf={({ id }) => id} />
        )}
      </Fetched>
      <CliEquivalent command="drover people" />
    </Section>
  );
}
