import {
  type ChatEntry,
  ChatAction_State as State,
  type Conversation as Head,
} from '@proto/assistant_pb';
import { Kind } from '@proto/common_pb';
import { useMutation } from '@tanstack/react-query';
import { Paperclip, Square, Trash2 } from 'lucide-react';
import { memo, type ReactNode, useEffect, useRef } from 'react';
import { FileTrigger } from 'react-aria-components';
import { Link, useLocation } from 'wouter';

import { assistant, useConversation } from '../../api/assistant';
import { useDraft } from '../../api/drafts';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Action, showNothing } from '../../ui/Action';
import { Button, CliEquivalent } from '../../ui/Button';
import { MessageBox, Prose } from '../../ui/Chat';
import { Fields, type Values } from '../../ui/Fields';
import { Badge, Page, When } from '../../ui/Page';
import { useSubmitOnce } from '../../ui/press';
import { useMatchedNodes } from '../../ui/SelectorBox';
import { Failed, Failure, Loading, Notice, RelayMessage } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { ActionCard, StateBadge } from './ActionCard';
import { attach } from './attach';
import { LivePlan } from './LivePlan';
import { MoveConversation } from './MoveConversation';
import { meaningOf, SETTINGS, settingsOf, valuesOf } from './settings';

const Entry = memo(function Entry({
  id,
  entry: { number, kind },
}: {
  id: string;
  entry: ChatEntry;
}): ReactNode {
  switch (kind.case) {
    case 'message':
      return <Prose text={kind.value.text} by={kind.value.by} />;
    case 'answer':
      return <Prose text={kind.value.text} />;
    case 'action':
      return <ActionCard conversation={id} entry={number} action={kind.value} />;
    case 'notice':
      return (
        <Notice tone={kind.value.error ? 'warn' : 'quiet'}>
          <RelayMessage text={kind.value.text} />
        </Notice>
      );
    case 'summary':
      return (
        <details className="more-fields">
          <summary>The model now has only a summary of older turns</summary>
          <Prose text={kind.value.text} />
        </details>
      );
  }
});

function CommandLog({ entries }: { entries: ChatEntry[] }): ReactNode {
  const rows = entries.flatMap(({ kind, number, atUnixMs }) =>
    kind.case === 'action' ? { action: kind.value, number, atUnixMs } : [],
  );
  const columns: Column<(typeof rows)[number]>[] = [
    {
      name: 'Action',
      kind: 'lead',
      cell: ({ action: { job, headline } }) =>
        job ? <Link href={`/jobs/${job}`}>{inert(headline)}</Link> : inert(headline),
    },
    { name: 'State', kind: 'aside', cell: ({ action }) => <StateBadge action={action} /> },
    { name: 'Exit code', cell: ({ action }) => action.exitCode?.toString() },
    {
      name: 'Took',
      cell: ({ action }) =>
        action.durationMs > 0 && `${(Number(action.durationMs) / 1000).toFixed(1)} s`,
    },
    { name: 'When', cell: ({ atUnixMs }) => <When ms={atUnixMs} /> },
  ];
  return (
    rows.length > 0 && (
      <details className="more-fields">
        <summary>Command log</summary>
        <Table label="Command log" {...{ rows, columns }} keyOf={({ number }) => number} />
      </details>
    )
  );
}

function Composer({ head: { id, selector, answering, settings } }: { head: Head }): ReactNode {
  const [text, setText] = useDraft(`message ${id}`, '');
  const servers = useMatchedNodes(selector, Kind.SERVER).nodes ?? [];
  const adjusting = useMutation({ mutationFn: (work: () => Promise<unknown>) => work() });
  const values = valuesOf(settings);
  const sending = useSubmitOnce(async (sender, text: string) => {
    await assistant.say({ conversation: id, id: sender.idFor('m', text).id, text });
    setText((now) => (now === text ? '' : now));
  });
  const attaching = useSubmitOnce(async (sender, file: File) => {
    const note = await attach(sender, id, servers, file);
    setText((text) => `${text}\n${note}`);
  });
  const adjust = (changed: Values): void => {
    const only = Object.fromEntries(
      Object.entries(changed).filter(([name, value]) => values[name] !== value),
    );
    adjusting.mutate(() => assistant.adjust({ conversation: id, settings: settingsOf(only) }));
  };
  return (
    <div className="card stack">
      <MessageBox
        value={text}
        onChange={setText}
        isBusy={answering || sending.isPending || attaching.isPending}
        onSend={() => sending.trigger(text)}
      >
        {servers.length > 0 && (
          <FileTrigger onSelect={(files) => files?.[0] && attaching.trigger(files[0])}>
            <Button icon={Paperclip} isPending={attaching.isPending}>
              Attach
            </Button>
          </FileTrigger>
        )}
        {answering && (
          <Button
            icon={Square}
            onPress={() => adjusting.mutate(() => assistant.stopAnswer({ name: id }))}
          >
            Stop
          </Button>
        )}
      </MessageBox>
      <Failure error={sending.error} />
      <Failure error={attaching.error} />
      <Failure error={adjusting.error} />
      <div className="chat-settings">
        <Fields specs={SETTINGS} values={values} onChange={adjust} />
      </div>
      <p className="soft">{meaningOf(values)}</p>
    </div>
  );
}

export function Conversation({ id }: { id: string }): ReactNode {
  const [, navigate] = useLocation();
  const { head, entries, error } = useConversation(id);
  const end = useRef<HTMLDivElement>(null);
  const last = entries.at(-1)?.kind;
  const count = entries.length;
  const isAsking = last?.case === 'action' && last.value.state === State.ASKING;
  useEffect(() => {
    const newest = end.current?.previousElementSibling?.lastElementChild;
    // A question is read from its top, and its buttons stay in view. Otherwise, whoever has
    // scrolled back is reading.
    if (isAsking) void newest?.scrollIntoView({ block: 'start' });
    else if ((newest?.getBoundingClientRect().top ?? 0) < innerHeight * 1.5)
      void end.current?.scrollIntoView({ block: 'nearest' });
  }, [count, isAsking]);
  if (!head)
    return <Page title="Conversation">{error ? <Failed error={error} /> : <Loading />}</Page>;
  const actions = (
    <>
      <MoveConversation head={head} />
      <Action
        icon={Trash2}
        title="Delete this conversation"
        about="Its jobs and the audit log stay."
        confirm="Delete"
        isDanger
        command={() => cli(['chat', id], { delete: true })}
        run={() =>
          showNothing(assistant.deleteConversation({ name: id }).then(() => navigate('/assistant')))
        }
      />
    </>
  );
  const about = (
    <>
      On <span className="mono">{inert(head.selector).slice(0, 200)}</span> · Provider{' '}
      {inert(head.provider)} · {head.inputTokens.toLocaleString('en')} tokens in,{' '}
      {head.outputTokens.toLocaleString('en')} out
    </>
  );
  const badge = head.waiting ? (
    <Badge tone="warn">awaits you</Badge>
  ) : (
    head.answering && <Badge tone="busy">answering</Badge>
  );
  return (
    <Page title={head.title || 'Conversation'} {...{ about, badge, actions }}>
      <div
        className="stack"
        role="log"
        aria-label="The conversation"
        aria-busy={head.answering && !head.waiting}
      >
        {entries.map((entry) => (
          <Entry key={entry.number} {...{ id, entry }} />
        ))}
      </div>
      <div ref={end} className="stack">
        {head.plan && <LivePlan conversation={id} plan={head.plan} />}
        <Composer key={id} head={head} />
      </div>
      <CommandLog entries={entries} />
      <CliEquivalent command={cli(['chat', id])} />
    </Page>
  );
}
