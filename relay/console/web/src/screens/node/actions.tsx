// What can be done to a node's record.

import { Kind, LeaseProfile } from '@proto/common_pb';
import type { Node } from '@proto/operator_pb';
import { Lock, LockOpen, Pencil, Share2, Tags, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';
import { useLocation } from 'wouter';

import { access, operator } from '../../api/client';
import { useMe } from '../../api/queries';
import { cli } from '../../text/cli';
import { millis, words } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { Warnings } from '../../ui/States';
import { useRoleNames } from '../access/Roles';

export function labelsOf(text?: string): Record<string, string> {
  const pairs = words(text).map((word) => {
    const at = word.indexOf('=');
    if (at < 0) throw new Error(`\`${word}\` is no label; write it as KEY=VALUE`);
    return [word.slice(0, at), word.slice(at + 1)];
  });
  return Object.fromEntries(pairs) as Record<string, string>;
}

export function LabelAction({ selector }: { selector: string }): ReactNode {
  return (
    <Action
      label="Label"
      icon={Tags}
      title={`Label ${selector}`}
      about="Roles, policies and secrets match the labels that admins give."
      fields={[
        { name: 'set', label: 'Set', type: 'code', placeholder: 'env=prod tier=web' },
        { name: 'remove', label: 'Remove', type: 'code', placeholder: 'tier' },
      ]}
      confirm="Label"
      command={({ set, remove }) =>
        cli(['label', selector, ...words(set)], { remove: words(remove) })
      }
      run={async ({ set, remove }) =>
        showNothing(operator.label({ selector, set: labelsOf(set), remove: words(remove) }))
      }
    />
  );
}

const PROFILES: Record<string, LeaseProfile> = {
  copy: LeaseProfile.COPY,
  clean: LeaseProfile.CLEAN,
  shared: LeaseProfile.SHARED,
};

function Lease({ node: { id, name, leasedBy } }: { node: Node }): ReactNode {
  const force = leasedBy !== useMe().name;
  if (leasedBy) {
    return (
      <Action
        label="Release"
        icon={LockOpen}
        title={`Release ${name}`}
        about={`It is leased by ${leasedBy}.`}
        confirm="Release"
        command={() => cli(['release', name], { force })}
        run={() => showNothing(operator.release({ selector: id, force: true }))}
      />
    );
  }
  return (
    <Action
      label="Lease"
      icon={Lock}
      title={`Lease ${name}`}
      about="It then serves only this browser’s sign-in."
      fields={[
        { name: 'for', label: 'For', options: ['15m', '1h', '8h'] },
        {
          name: 'profile',
          label: 'Profile',
          options: Object.keys(PROFILES),
          hint: 'A copy of the device’s sign-ins, or a clean profile, ends with the lease. The shared one stays.',
        },
      ]}
      confirm="Lease"
      command={(values) => cli(['lease', name], values)}
      run={async ({ for: time = '', profile = '' }) => {
        const durationMs = BigInt(millis(time));
        const { warnings } = await operator.lease({
          selector: id,
          durationMs,
          profile: PROFILES[profile],
        });
        return warnings.length > 0 ? <Warnings warnings={warnings} /> : undefined;
      }}
    />
  );
}

function Share({ name }: { name: string }): ReactNode {
  return (
    <Action
      label="Share"
      icon={Share2}
      title={`Share ${name}`}
      fields={[
        { name: 'with', label: 'With', hint: 'A person, group:NAME or everyone', required: true },
        { name: 'role', label: 'As', options: useRoleNames(), initial: 'viewer' },
      ]}
      confirm="Share"
      command={(values) => cli(['share', name], values)}
      run={(values) =>
        showNothing(access.share({ selector: name, holder: values.with, role: values.role }))
      }
    />
  );
}

export function NodeActions({ node }: { node: Node }): ReactNode {
  const me = useMe();
  const [, navigate] = useLocation();
  const { id, name } = node;
  const isOwn = node.owner === me.name;
  return (
    <>
      {node.kind === Kind.DEVICE && me.may('PAGE_ACT') && <Lease node={node} />}
      {isOwn && <Share name={name} />}
      {me.admin && <LabelAction selector={name} />}
      {me.admin && (
        <Action
          label="Rename"
          icon={Pencil}
          title={`Rename ${name}`}
          fields={[{ name: 'to', label: 'New name', type: 'code', initial: name, required: true }]}
          confirm="Rename"
          command={({ to = '' }) => cli(['rename', name, to])}
          run={({ to }) => showNothing(operator.rename({ node: id, name: to }))}
        />
      )}
      {(me.admin || isOwn) && (
        <Action
          label="Revoke"
          icon={Trash2}
          title={`Revoke ${name}`}
          about="Its link is closed at once, and it can come back only with a new token."
          confirm="Revoke"
          isDanger
          command={() => cli(['revoke', name])}
          run={() => showNothing(operator.revoke({ selector: id }).then(() => navigate('/')))}
        />
      )}
    </>
  );
}
