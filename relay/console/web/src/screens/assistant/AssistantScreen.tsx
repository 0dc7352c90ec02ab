import type { Conversation as Head } from '@proto/assistant_pb';
import { useMutation } from '@tanstack/react-query';
import { MessagesSquare, Sparkles } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Form } from 'react-aria-components';
import { Link, useLocation } from 'wouter';

import { assistant, useConversations } from '../../api/assistant';
import { newId } from '../../api/jobs';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Button, Cli } from '../../ui/Button';
import { Field, Fields, initialValues } from '../../ui/Fields';
import { useParam } from '../../ui/hooks';
import { Badge, Page, Section, Tabs, When } from '../../ui/Page';
import { SelectorBox, useChosen } from '../../ui/SelectorBox';
import { Empty, Failure, Fetched } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { Conversation } from './Conversation';
import { Memory } from './Memory';
import { Providers, useProviders } from './Providers';
import { meaningOf, SETTINGS, settingsOf } from './settings';

const COLUMNS: Column<Head>[] = [
  {
    name: 'Conversation',
    kind: 'lead',
    cell: ({ id, title }) => <Link href={`/assistant/${id}`}>{inert(title) || id}</Link>,
  },
  {
    name: 'State',
    kind: 'aside',
    cell: ({ waiting, answering }) =>
      waiting ? <Badge tone="warn">awaits you</Badge> : answering && <Badge tone="busy">answering</Badge>,
  },
  { name: 'On', cell: ({ selector }) => <span className="mono">{inert(selector).slice(0, 80)}</span> },
  { name: 'Last', cell: ({ updatedUnixMs }) => <When ms={updatedUnixMs} /> },
];

function Start({ providers }: { providers: string[] }): ReactNode {
  const [, navigate] = useLocation();
  const [on, setOn] = useParam('on', 'all');
  const [text, setText] = useState('');
  const [values, setValues] = useState(() => initialValues(SETTINGS));
  const chosen = useChosen(on);
  const starting = useMutation({
    async mutationFn() {
      const { id } = await assistant.startConversation({
        id: newId('c'),
        selector: on,
        provider: values.provider,
        settings: settingsOf(values),
      });
      await assistant.say({ conversation: id, id, text });
      navigate(`/assistant/${id}`);
    },
  });
  const choice = providers.length > 1 ? [{ name: 'provider', label: 'Provider', options: ['', ...providers] }] : [];
  return (
    <Form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (!starting.isPending) starting.mutate();
      }}
    >
      <SelectorBox label="About these nodes" value={on} onChange={setOn} chosen={chosen} required />
      <Field label="Question" type="prose" placeholder="Why is nginx down?" value={text} onChange={setText} required />
      <div className="chat-settings">
        <Fields specs={[...choice, ...SETTINGS]} values={values} onChange={setValues} />
      </div>
      <p className="soft">{meaningOf(values)} What it reads goes to the provider.</p>
      <Cli command={cli(['ask', on, text], { ...values, explain: Boolean(values.explain) })} />
      <Failure error={starting.error} />
      <div className="buttons end">
        <Button type="submit" look="primary" icon={Sparkles} isPending={starting.isPending}>
          Ask
        </Button>
      </div>
    </Form>
  );
}

function Conversations(): ReactNode {
  return (
    <>
      <Fetched query={useProviders()}>
        {(providers) =>
          providers.length ? (
            <Start providers={providers.map(({ name }) => name)} />
          ) : (
            <Empty icon={Sparkles} title="The assistant has no model yet">
              An admin <Link href="/assistant/providers">sets up a provider</Link>.
            </Empty>
          )
        }
      </Fetched>
      <Section title="Your conversations">
        <Fetched query={useConversations()}>
          {(all) =>
            all.length ? (
              <Table label="Conversations" rows={all} columns={COLUMNS} keyOf={({ id }) => id} />
            ) : (
              <Empty icon={MessagesSquare} title="None yet">
                Those that you begin in a terminal appear here too.
              </Empty>
            )
          }
        </Fetched>
      </Section>
    </>
  );
}

const TABS: Record<string, () => ReactNode> = { Conversations, Memory, Providers };

export default function AssistantScreen({ tab = '' }: { tab?: string }): ReactNode {
  if (tab.startsWith('c_')) return <Conversation id={tab} />;
  const [current, Shown] = Object.entries(TABS).find(([name]) => name.toLowerCase() === tab) ?? [
    'Conversations',
    Conversations,
  ];
  return (
    <Page title="Assistant" about="A model that looks, explains, and asks before it acts.">
      <Tabs
        label="Assistant"
        current={current.toLowerCase()}
        tabs={Object.keys(TABS).map((name) => [name, `/assistant/${name.toLowerCase()}`])}
      />
      <Shown />
    </Page>
  );
}
