import type { MessageInitShape } from '@bufbuild/protobuf';
import type { PermissionClass, NodeSet, Role, RoleList, Rule, RuleSchema } from '@proto/access_pb';
import type { UseQueryResult } from '@tanstack/react-query';
import { Pencil, Plus, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { access } from '../../api/client';
import { useMe, useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert, words } from '../../text/format';
import { CLASSES, className } from '../../text/outcomes';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent } from '../../ui/Button';
import type { FieldSpec, Values } from '../../ui/Fields';
import { Badge, Section } from '../../ui/Page';
import { Fetched, Warnings } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { askFirst, beganFrom, REPLACE, requireUnchanged, withName } from './replacing';

export const NODES: FieldSpec = {
  name: 'nodes',
  label: 'On nodes',
  hint: 'Names, or labels that admins gave. Left empty, all.',
  type: 'code',
  placeholder: 'env=prod',
};

export function selectorOf(reach?: NodeSet): string {
  return reach?.selector || 'all';
}

export function classesOf(list?: string): PermissionClass[] {
  return CLASSES.filter((permission) => words(list).includes(className(permission)));
}

/** Shows the answer's warnings, if it has any. */
export async function showWarnings(work: Promise<{ warnings: string[] }>): Promise<ReactNode> {
  const { warnings } = await work;
  return warnings.length ? (
    <>
      <p>Done, but:</p>
      <Warnings warnings={warnings} />
    </>
  ) : undefined;
}

function useRoles(): UseQueryResult<RoleList> {
  return useStored(['roles'], (signal) => access.listRoles({}, { signal }));
}

export function useRoleNames(): string[] {
  return useRoles().data?.roles.map((role) => role.name) ?? ['viewer', 'operator', 'admin'];
}

function describe({ classes, reach, users }: Rule): string {
  return `${classes.map(className).join(', ')} on ${selectorOf(reach)}${users.length ? ` as ${users.join(' or ')}` : ''}`;
}

function ruleOf({ allow, nodes, as }: Partial<Values>): MessageInitShape<typeof RuleSchema> {
  return { classes: classesOf(allow), reach: { selector: nodes }, users: words(as) };
}

async function setRole({ name, allow, nodes, as, add, replace }: Values): Promise<ReactNode> {
  if (!add && !replace) {
    const old = withName((await access.listRoles({})).roles, name);
    if (old && !old.builtIn)
      throw askFirst(
        `The role ${old.name} exists, and allows ${old.rules.map(describe).join('; ')}.`,
      );
  }
  const { replaced, warnings } = await access.setRole({
    role: { name, rules: [ruleOf({ allow, nodes, as })] },
    add: Boolean(add),
  });
  const notes = [...warnings];
  if (replaced)
    notes.unshift(
      `It replaced the role ${replaced.name}, which allowed ${replaced.rules.map(describe).join('; ')}.`,
    );
  return notes.length ? <Warnings warnings={notes} /> : undefined;
}

function SetRole(): ReactNode {
  return (
    <Action
      label="Set a role"
      icon={Plus}
      variant="primary"
      title="Set a role"
      about="Whoever holds it is affected at once."
      fields={[
        { name: 'name', label: 'Name', required: true },
        {
          name: 'allow',
          label: 'Allows',
          type: 'checks',
          options: CLASSES.map(className),
          initial: 'look',
        },
        NODES,
        { name: 'as', label: 'Only as these system users', type: 'code', placeholder: 'deploy' },
        { name: 'add', label: 'Keep the rules that it has', type: 'check' },
        REPLACE,
      ]}
      confirm="Set"
      command={({ name = '', allow, nodes, as, add }) =>
        cli(['role', 'set', name], { allow, nodes, as: words(as).join(','), add: Boolean(add) })
      }
      run={setRole}
    />
  );
}

/** Returns the fields of one rule. Their names end in its number. */
function ruleFields(rule: Rule | undefined, index: number): FieldSpec[] {
  const label = rule ? `Rule ${index + 1}` : 'A new rule';
  const initial = rule?.classes.map(className).join(',');
  return [
    {
      name: `allow${index}`,
      label: `${label} allows`,
      type: 'checks',
      options: CLASSES.map(className),
      initial,
    },
    { ...NODES, name: `nodes${index}`, label: `${label} on nodes`, initial: rule?.reach?.selector },
    {
      name: `as${index}`,
      label: `${label} only as these system users`,
      type: 'code',
      initial: rule?.users.join(' '),
    },
  ];
}

function EditRole({ role: { name, rules } }: { role: Role }): ReactNode {
  const slots = [...rules, undefined];
  const rulesOf = (values: Values): { allow?: string; nodes?: string; as?: string }[] =>
    slots
      .map((_, index) => ({
        allow: values[`allow${index}`],
        nodes: values[`nodes${index}`],
        as: values[`as${index}`],
      }))
      .filter(({ allow }) => allow);
  const save = async (values: Values): Promise<ReactNode> => {
    const now = withName((await access.listRoles({})).roles, name);
    requireUnchanged(`the role ${name}`, values.began, now?.rules.map(describe).join('; '));
    return showWarnings(access.setRole({ role: { name, rules: rulesOf(values).map(ruleOf) } }));
  };
  return (
    <Action
      icon={Pencil}
      title={`Edit the role ${name}`}
      about="Whoever holds it is affected at once. A rule that allows nothing is removed."
      fields={[...slots.flatMap(ruleFields), beganFrom(rules.map(describe).join('; '))]}
      confirm="Save"
      command={(values) =>
        rulesOf(values)
          .map((rule, index) =>
            cli(['role', 'set', name], { ...rule, as: words(rule.as).join(','), add: index > 0 }),
          )
          .join(' && ')
      }
      run={save}
    />
  );
}

export function Roles(): ReactNode {
  const { admin } = useMe();
  const actions = (role: Role): ReactNode =>
    admin &&
    !role.builtIn && (
      <div className="buttons">
        <EditRole role={role} />
        <Action
          icon={Trash2}
          title={`Delete the role ${role.name}`}
          about={inert(`It allows ${role.rules.map(describe).join('; ')}.`)}
          confirm="Delete"
          isDanger
          command={() => cli(['role', 'delete', role.name])}
          run={() => showNothing(access.deleteRole({ name: role.name }))}
        />
      </div>
    );
  const columns: Column<Role>[] = [
    {
      name: 'Name',
      kind: 'lead',
      cell: ({ name, builtIn }) => (
        <span className="row">
          <strong>{inert(name)}</strong>
          {builtIn && <Badge tone="quiet">built in</Badge>}
        </span>
      ),
    },
    {
      name: 'Allows',
      cell: ({ rules }) => (
        <div>
          {rules.map((rule, index) => (
            <div key={index}>{inert(describe(rule))}</div>
          ))}
        </div>
      ),
    },
    { name: 'Actions', kind: 'actions', cell: actions },
  ];
  return (
    <Section title="Roles" actions={admin && <SetRole />}>
      <Fetched query={useRoles()}>
        {({ roles: rows }) => (
          <Table label="Roles" {...{ rows, columns }} keyOf={({ name }) => name} />
        )}
      </Fetched>
      <CliEquivalent command="drover role list" />
    </Section>
  );
}
