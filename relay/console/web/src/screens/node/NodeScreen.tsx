import { Kind } from '@proto/common_pb';
import { type Node, NodeState } from '@proto/operator_pb';
import { Play, SearchX, Sparkles } from 'lucide-react';
import { lazy, type ReactNode, Suspense, useState } from 'react';
import { Link, Redirect } from 'wouter';

import { useNode } from '../../api/fleet';
import { inConsoleTerms } from '../../text/advice';
import { inert } from '../../text/format';
import { nodePath } from '../../text/names';
import { Facts, Page, Section, Tabs, When } from '../../ui/Page';
import { Empty, Loading, Notice } from '../../ui/States';
import { Live } from '../device/Live';
import { NodeDrift } from '../Drift';
import { RecentJobs } from '../job/History';
import { NodeActions } from './actions';
import { COLUMNS, systemOf } from './columns';
import { Files } from './Files';
import { Look, Looks } from './Looks';
import { Labels, StateBadge } from './parts';

const Shell = lazy(() => import('./Shell'));

const MACHINE_FACTS = COLUMNS.filter(({ id }) =>
  ['kernel', 'arch', 'cores', 'memory', 'uptime', 'reboot_required'].includes(id),
);

function Overview({ node }: { node: Node }): ReactNode {
  const isOffline = node.state === NodeState.OFFLINE;
  const hasLook = node.kind === Kind.SERVER && !isOffline;
  return (
    <>
      <Section title="Facts" actions={<NodeActions node={node} />}>
        <Facts
          facts={[
            [
              'Id',
              <span key="id" className="mono">
                {node.id}
              </span>,
            ],
            ['Platform', inert(node.platform)],
            ['Addresses', inert(node.machine?.addresses.join(', '))],
            ['Linked from', inert(node.linkedFrom)],
            // The look below has these while a server is online.
            ...(hasLook ? [] : MACHINE_FACTS).map(({ name, cell }): [string, ReactNode] => [
              name,
              cell(node),
            ]),
            ['Drover', inert(node.version)],
            ['Link', node.transport.toUpperCase()],
            ['Last seen', isOffline ? <When key="seen" ms={node.lastSeenUnixMs} /> : 'now'],
            ['Access', node.readOnly ? 'read-only' : 'full'],
            ['Signed in as', inert(node.owner)],
            ['Labels', Object.keys(node.labels).length > 0 && <Labels key="labels" node={node} />],
          ]}
        />
      </Section>
      {hasLook && <Look title="System" node={node} params={{ at: 'system' }} />}
      {hasLook && <Look title="Disks" node={node} params={{ at: 'disks' }} />}
    </>
  );
}

const SERVER_TABS: Record<string, (props: { node: Node }) => ReactNode> = {
  Overview,
  Looks,
  Jobs: RecentJobs,
  Drift: NodeDrift,
  Files,
  Terminal: Shell,
};
const DEVICE_TABS: typeof SERVER_TABS = { Live, Overview, Jobs: RecentJobs };

export function NodeScreen({ name, tab }: { name: string; tab?: string }): ReactNode {
  const { node, loaded } = useNode(name);
  const [id, setId] = useState('');
  const renamed = useNode(id).node;
  if (node && node.id !== id) setId(node.id);
  if (!node && renamed)
    return <Redirect to={`${nodePath(renamed)}/${tab ?? ''}${location.search}`} replace />;
  if (!node) {
    return (
      <Page title={name}>
        {loaded ? (
          <Empty icon={SearchX} title="No such node" role="alert">
            It has left the fleet, or your roles do not reach it.{' '}
            <Link href="/">Go to the fleet</Link>
          </Empty>
        ) : (
          <Loading />
        )}
      </Page>
    );
  }
  const tabs = Object.entries(node.kind === Kind.DEVICE ? DEVICE_TABS : SERVER_TABS);
  const [current, CurrentTab] = tabs.find(([title]) => title.toLowerCase() === tab) ??
    tabs[0] ?? ['', Overview];
  const run = node.kind === Kind.SERVER && (
    <Link className="button usual" href={`/run?on=${encodeURIComponent(node.name)}`}>
      <Play aria-hidden />
      Run here
    </Link>
  );
  const actions = (
    <>
      <Link className="button usual" href={`/assistant?on=${encodeURIComponent(node.name)}`}>
        <Sparkles aria-hidden />
        Ask
      </Link>
      {run}
    </>
  );
  return (
    <Page
      title={node.name}
      badge={<StateBadge node={node} />}
      about={systemOf(node)}
      actions={actions}
    >
      {node.notes.map((note) => (
        <Notice key={note.code} tone="warn">
          <span className="said">{inConsoleTerms(inert(note.message))}</span>
        </Notice>
      ))}
      <Tabs
        label="This node"
        current={current.toLowerCase()}
        tabs={tabs.map(([title]) => [title, `${nodePath(node)}/${title.toLowerCase()}`])}
      />
      <Suspense fallback={<Loading />}>
        <CurrentTab node={node} />
      </Suspense>
    </Page>
  );
}
