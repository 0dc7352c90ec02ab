import type { Node } from '@proto/operator_pb';
import { RefreshCw } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Form } from 'react-aria-components';
import { useSearchParams } from 'wouter';

import type { Params } from '../../api/jobs';
import { useLook } from '../../api/looks';
import { commandOf } from '../../text/cli';
import { heading } from '../../text/format';
import { Button, CliEquivalent, RetryButton } from '../../ui/Button';
import { Fields, type FieldSpec, type Values } from '../../ui/Fields';
import { Section } from '../../ui/Page';
import { Fetched } from '../../ui/States';
import { Value } from '../../ui/Text';

const ARGUMENTS: Record<string, string | undefined> = {
  services: 'One service',
  logs: 'Of one service or file',
  processes: 'Part of a name',
  ports: undefined,
  disks: undefined,
  software: 'Part of a name',
  system: undefined,
};

export function lookFields(at = 'services'): FieldSpec[] {
  const argument = ARGUMENTS[at];
  const ofLogs: FieldSpec[] = [
    { name: 'grep', label: 'Matching', type: 'code', placeholder: 'error|warn' },
    { name: 'since', label: 'From the last', options: ['', '5m', '1h', '1d', '7d'] },
  ];
  return [
    { name: 'at', label: 'Look at', options: Object.keys(ARGUMENTS) },
    ...(argument ? [{ name: 'argument', label: argument, type: 'code' } as const] : []),
    ...(at === 'logs' ? ofLogs : []),
    ...(at === 'services'
      ? [{ name: 'failed', label: 'Only those that have failed', type: 'check' } as const]
      : []),
  ];
}

/** Returns only the fields that this look has, and that are filled in. */
function filledIn(values: Values): Values {
  const given = lookFields(values.at)
    .map(({ name }) => [name, values[name]])
    .filter(([, value]) => value);
  return { at: 'services', ...(Object.fromEntries(given) as Values) };
}

export function lookParams(values: Values): Params {
  const { failed, ...texts } = filledIn(values);
  return failed ? { ...texts, failed: true } : texts;
}

export function Look({
  title,
  node,
  params,
}: {
  title: string;
  node: Node;
  params: Params;
}): ReactNode {
  const look = useLook(node, 'look', params);
  const again = (
    <RetryButton
      variant="plain"
      icon={RefreshCw}
      aria-label={`Look at ${title.toLowerCase()} again`}
      isPending={look.isFetching}
      onRetry={look.refetch}
    />
  );
  return (
    <Section title={title} actions={again}>
      <Fetched query={look} what={`Asking ${node.name}`}>
        {(value) => <Value value={value} />}
      </Fetched>
      <CliEquivalent command={commandOf({ selector: node.name, operation: 'look', params })} />
    </Section>
  );
}

export function Looks({ node }: { node: Node }): ReactNode {
  const [search, setSearch] = useSearchParams();
  const asked = filledIn(Object.fromEntries(search));
  const [values, setValues] = useState(asked);
  const change = (next: Values): void => {
    const isOther = next.at !== values.at;
    setValues(isOther ? { at: next.at ?? '' } : next);
    if (isOther) setSearch({ at: next.at ?? '' }, { replace: true });
  };
  return (
    <>
      <Form
        className="filters"
        onSubmit={(event) => {
          event.preventDefault();
          setSearch(filledIn(values), { replace: true });
        }}
      >
        <Fields specs={lookFields(values.at)} values={values} onChange={change} />
        {lookFields(values.at).length > 1 && <Button type="submit">Look</Button>}
      </Form>
      <Look title={heading(asked.at ?? '')} node={node} params={lookParams(asked)} />
    </>
  );
}
