import type { ModelProvider } from '@proto/assistant_pb';
import type { UseQueryResult } from '@tanstack/react-query';
import { Activity, Cpu, Plus, Trash2 } from 'lucide-react';
import type { ReactNode } from 'react';

import { assistant } from '../../api/assistant';
import { useMe, useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent } from '../../ui/Button';
import { Badge, Section } from '../../ui/Page';
import { Empty, Fetched, Notice, RelayMessage } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { Output } from '../../ui/Text';
import { showWarnings } from '../access/Roles';

export function useProviders(): UseQueryResult<ModelProvider[]> {
  return useStored(
    ['providers'],
    async (signal) => (await assistant.listProviders({}, { signal })).providers,
  );
}

async function check(name: string): Promise<ReactNode> {
  const { state, message, callsTools, models } = await assistant.checkProvider({
    name,
    generate: true,
  });
  return (
    <>
      <Notice tone={state === 'ready' ? 'good' : 'bad'}>
        <RelayMessage
          text={
            message +
            (callsTools === undefined
              ? ''
              : callsTools
                ? ', and calls tools'
                : ', but called no tool')
          }
        />
      </Notice>
      <Output label="Its models" text={models.join('\n')} />
    </>
  );
}

function ProviderActions({ name }: { name: string }): ReactNode {
  return (
    <div className="buttons">
      <Action
        icon={Activity}
        title={`Check ${name}`}
        about="Its model is asked to call a tool, which costs a few tokens."
        confirm="Check"
        command={() => cli(['provider', 'check', name])}
        run={() => check(name)}
      />
      {useMe().admin && (
        <Action
          icon={Trash2}
          title={`Remove ${name}`}
          about="Its settings and its key are gone, and its conversations must move to another provider to go on."
          confirm="Remove"
          isDanger
          command={() => cli(['provider', 'remove', name])}
          run={() => showNothing(assistant.deleteProvider({ name }))}
        />
      )}
    </div>
  );
}

const COLUMNS: Column<ModelProvider>[] = [
  { name: 'Name', kind: 'lead', cell: ({ name }) => <strong>{inert(name)}</strong> },
  {
    name: 'Use',
    kind: 'aside',
    cell: ({ isDefault }) => isDefault && <Badge tone="good">default</Badge>,
  },
  { name: 'Model', cell: ({ model }) => <span className="mono">{inert(model)}</span> },
  { name: 'Address', cell: ({ url }) => inert(url) },
  { name: 'Key', cell: ({ keyInVault, keyEnv }) => (keyInVault ? 'in the vault' : inert(keyEnv)) },
  { name: 'Actions', kind: 'actions', cell: ({ name }) => <ProviderActions name={name} /> },
];

export function Providers(): ReactNode {
  const set = useMe().admin && (
    <Action
      label="Set a provider"
      icon={Plus}
      variant="primary"
      title="Set a provider"
      about="Whatever the assistant reads is sent to it. For one that exists, what you leave empty stays as it is."
      fields={[
        {
          name: 'name',
          label: 'Name',
          hint: 'anthropic, openai, gemini, groq, openrouter, mistral, ollama, or any other for an OpenAI-compatible address',
          required: true,
        },
        { name: 'model', label: 'Model', type: 'code' },
        { name: 'url', label: 'Address', type: 'code' },
        { name: 'key', label: 'Key', hint: 'Kept in the vault', type: 'password' },
        { name: 'contextWindow', label: 'Context window', hint: 'In tokens', type: 'count' },
        { name: 'default', label: 'Make it the default', type: 'check' },
      ]}
      confirm="Set"
      command={({ name = '', key, ...flags }) =>
        cli(['provider', 'set', name], {
          ...flags,
          default: Boolean(flags.default),
          keyStdin: Boolean(key),
        })
      }
      run={({ name, model, url, key, contextWindow, default: isDefault }) =>
        showWarnings(
          assistant.setProvider({
            key: key?.trim(),
            provider: {
              name,
              model,
              url,
              contextWindow: Number(contextWindow),
              isDefault: Boolean(isDefault),
            },
          }),
        )
      }
    />
  );
  return (
    <Section title="Providers" actions={set}>
      <Fetched query={useProviders()}>
        {(providers) =>
          providers.length ? (
            <Table
              label="Providers"
              rows={providers}
              columns={COLUMNS}
              keyOf={({ name }) => name}
            />
          ) : (
            <Empty icon={Cpu} title="No providers yet">
              The assistant needs one.
            </Empty>
          )
        }
      </Fetched>
      <CliEquivalent command="drover provider" />
    </Section>
  );
}
