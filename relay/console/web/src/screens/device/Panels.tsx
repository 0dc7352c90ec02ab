// What lies beneath a live view: the tab's console, its requests, and a chat about it.

import { lazy, type ReactNode, Suspense } from 'react';
import { Tab, TabList, TabPanel, Tabs } from 'react-aria-components';

import { listOf, type Params, recordOf } from '../../api/jobs';
import { inert } from '../../text/format';
import { Button } from '../../ui/Button';
import { Badge } from '../../ui/Page';
import { useSubmitOnce } from '../../ui/press';
import { Failure, Loading } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';

const TabChat = lazy(() => import('./TabChat'));

/** This is more than a tab keeps. */
const ALL = 100_000;

const NAMES = ['console', 'network'] as const;
type LogName = (typeof NAMES)[number];

const LOGS: Record<LogName, Column<Params>[]> = {
  console: [
    {
      name: 'Message',
      kind: 'lead',
      cell: ({ text }) => <span className="mono">{inert(text)}</span>,
    },
    {
      name: 'Level',
      kind: 'aside',
      cell: ({ level }) => (
        <Badge tone={level === 'error' ? 'bad' : level === 'warn' ? 'warn' : 'quiet'}>
          {inert(level)}
        </Badge>
      ),
    },
    { name: 'Time', cell: ({ time }) => new Date(String(time)).toLocaleTimeString() },
  ],
  network: [
    {
      name: 'Request',
      kind: 'lead',
      cell: ({ method, url }) => (
        <span className="mono">
          {inert(method)} {inert(url)}
        </span>
      ),
    },
    {
      name: 'Status',
      kind: 'aside',
      cell: ({ status, error }) => (
        <Badge tone={error || Number(status) >= 400 ? 'bad' : status ? 'good' : 'busy'}>
          {inert(Number(status) >= 400 ? status : (error ?? status ?? 'pending'))}
        </Badge>
      ),
    },
    { name: 'Took', cell: ({ ms }) => typeof ms === 'number' && `${Math.round(ms)} ms` },
  ],
};

/** Reads a whole log by a job, with its entries in the shape of those in a scene. */
const WHOLE: Record<LogName, { operation: string; rows(value: Params): Params[] }> = {
  console: {
    operation: 'get-console-messages',
    rows: ({ messages }) =>
      listOf(messages)
        .map(recordOf)
        .map((message) => ({ ...message, time: message.timestamp })),
  },
  network: {
    operation: 'get-network-log',
    rows: ({ entries }) =>
      listOf(entries)
        .map(recordOf)
        .map((entry) => ({ ...entry, ms: recordOf(entry.timing).total })),
  },
};

/** A scene has only the newest entries, and only the start of each. */
function Log({ name, scene, device }: { name: LogName; scene: Params; device: string }): ReactNode {
  const reading = useSubmitOnce(async (sender, isWanted: boolean) => {
    const params = { tabId: scene.tab, limit: ALL };
    if (!isWanted) return undefined;
    const value = await sender.ask<Params>({
      selector: device,
      operation: WHOLE[name].operation,
      params,
    });
    return { rows: WHOLE[name].rows(value).reverse(), hasLost: Boolean(value.dropped) };
  });
  const whole = reading.data;
  const rows = whole?.rows ?? listOf(scene[name]).map(recordOf);
  const total = Number(recordOf(scene.counts)[name] ?? rows.length);
  const isCut = rows.some(({ text, url }) => inert(text ?? url).endsWith('…'));
  if (rows.length === 0 && !whole) return <p className="soft">Nothing so far.</p>;
  const shortfall = [
    total > rows.length && `These are the newest ${rows.length} of ${total}.`,
    isCut && 'Long ones are cut.',
  ];
  const asAsked = `These are the ${rows.length} that the tab had when you asked.${whole?.hasLost ? ' It has dropped older ones.' : ''}`;
  return (
    <div className="stack">
      {(whole || shortfall.some(Boolean)) && (
        <div className="log-extent">
          <span className="soft">{whole ? asAsked : shortfall.filter(Boolean).join(' ')}</span>
          <Button isPending={reading.isPending} onPress={() => reading.trigger(!whole)}>
            {whole ? 'Follow the newest' : 'Show all in full'}
          </Button>
        </div>
      )}
      <Failure error={reading.error} />
      <Table
        label={`Newest ${name} entries`}
        rows={rows}
        columns={LOGS[name]}
        keyOf={(_, index) => index}
      />
    </div>
  );
}

export function Panels({
  scene,
  device,
  mayAct,
}: {
  scene: Params;
  device: string;
  mayAct: boolean;
}): ReactNode {
  return (
    <Tabs className="stack">
      <TabList className="tabs" aria-label="About the tab">
        <Tab id="console">Console</Tab>
        <Tab id="network">Network</Tab>
        <Tab id="chat">Chat</Tab>
      </TabList>
      <TabPanel id="chat">
        <Suspense fallback={<Loading />}>
          {scene.tab ? <TabChat tabId={String(scene.tab)} {...{ device, mayAct }} /> : <Loading />}
        </Suspense>
      </TabPanel>
      {NAMES.map((name) => (
        <TabPanel key={name} id={name}>
          <Log key={inert(scene.tab)} {...{ name, scene, device }} />
        </TabPanel>
      ))}
    </Tabs>
  );
}
