import type { Conversation as Head, ModelProvider } from '@proto/assistant_pb';
import { MessagesSquare, Sparkles } from 'lucide-react';
import type { ReactNode } from 'react';
import { Form } from 'react-aria-components';
import { Link, useLocation } from 'wouter';

import { assistant, useConversations } from '../../api/assistant';
import { useDraft } from '../../api/drafts';
import { DroverError } from '../../api/errors';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Button, CliEquivalent } from '../../ui/Button';
import { Field, Fields, initialValues } from '../../ui/Fields';
import { useRememberedParam } from '../../ui/hooks';
import { Badge, Page, Section, Tabs, When } from '../../ui/Page';
import { useSubmitOnce } from '../../ui/press';
import { SelectorBox, useMatchedNodes } from '../../ui/SelectorBox';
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
    cell: ({ id, title }) => <Link href={`/assistant/${id}`}>{inert(title)}</Link>,
  },
  {
    name: 'State',
    kind: 'aside',
    cell: ({ waiting, answering }) =>
      waiting ? (
        <Badge tone="warn">awaits you</Badge>
      ) : (
        answering && <Badge tone="busy">answering</Badge>
      ),
  },
  {
    name: 'On',
    cell: ({ selector }) => <span className="mono">{inert(selector).slice(0, 80)}</span>,
  },
  { name: 'Last', cell: ({ updatedUnixMs }) => <When ms={updatedUnixMs} /> },
];

function describe(provider?: ModelProvider): string {
  return inert(
    `${provider?.name} (${[provider?.model, provider?.url].filter(Boolean).join(' at ')})`,
  );
}

function Start({ providers }: { providers: ModelProvider[] }): ReactNode {
  const [, navigate] = useLocation();
  const [on, setOn] = useRememberedParam('on', 'question on', 'all');
  const [text, setText] = useDraft('question', '');
  const [values, setValues] = useDraft('question settings', initialValues(SETTINGS));
  const chosen = useMatchedNodes(on);
  const starting = useSubmitOnce(async (sender) => {
    const { id } = sender.idFor('c', [on, values, text]);
    await assistant.startConversation({
      id,
      selector: on,
      provider: values.provider,
      settings: settingsOf(values),
    });
    try {
      await assistant.say({ conversation: id, id, text });
    } catch (error) {
      if (!DroverError.of(error).isUnanswered)
        await assistant.deleteConversation({ name: id }).catch(() => undefined);
      throw error;
    }
    // Each conversation starts with the usual settings, so that no question gets full access by a
    // leftover.
    setText('');
    setValues(initialValues(SETTINGS));
    navigate(`/assistant/${id}`);
  });
  const names = providers.map(({ name }) => name);
  const choice =
    names.length > 1 ? [{ name: 'provider', label: 'Provider', options: ['', ...names] }] : [];
  const provider = providers.find(({ name, isDefault }) =>
    values.provider ? name === values.provider : isDefault,
  );
  return (
    <Form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        starting.trigger();
      }}
    >
      <SelectorBox label="About these nodes" value={on} onChange={setOn} chosen={chosen} required />
      <Field
        label="Question"
        type="prose"
        placeholder="Why is nginx down?"
        value={text}
        onChange={setText}
        required
      />
      <div className="chat-settings">
        <Fields specs={[...choice, ...SETTINGS]} values={values} onChange={setValues} />
      </div>
      <p className="soft">
        {meaningOf(values)} What it reads goes to {describe(provider ?? providers[0])}.
      </p>
      <CliEquivalent
        command={cli(['ask', on, text], { ...values, explain: Boolean(values.explain) })}
      />
      <Failure error={starting.error} />
      <div className="buttons end">
        <Button type="submit" variant="primary" icon={Sparkles} isPending={starting.isPending}>
          Ask
        </Button>
      </div>
    </Form>
  );
}

/** Its title is the start of its first message. */
function hasBegun({ title }: Head): boolean {
  return title !== '';
}

function Conversations(): ReactNode {
  return (
    <>
      <Fetched query={useProviders()}>
        {(providers) =>
          providers.length ? (
            <Start providers={providers} />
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
            all.some(hasBegun) ? (
              <Table
                label="Conversations"
                rows={all.filter(hasBegun)}
                columns={COLUMNS}
                keyOf={({ id }) => id}
              />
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
  const [current, CurrentTab] = Object.entries(TABS).find(
    ([name]) => name.toLowerCase() === tab,
  ) ?? ['Conversations', Conversations];
  return (
    <Page title="Assistant" about="A model that looks, explains, and asks before it acts.">
      <Tabs
        label="Assistant"
        current={current.toLowerCase()}
        tabs={Object.keys(TABS).map((name) => [name, `/assistant/${name.toLowerCase()}`])}
      />
      <CurrentTab />
    </Page>
  );
}
