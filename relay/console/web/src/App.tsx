import { Compass, LogIn, RefreshCw } from 'lucide-react';
import { Component, lazy, type ReactNode, Suspense, useEffect, useState } from 'react';
import { Link, Redirect, Route, Switch, useLocation } from 'wouter';

import { dropDrafts } from './api/drafts';
import { followFleet } from './api/fleet';
import { queries, retryFailures, useWhoAmI } from './api/queries';
import { restoreSession, session, signIn, signOut } from './api/session';
import { useStore } from './api/store';
import { dropTransfers } from './api/transfers';
import { Frame } from './Frame';
import logo from './logo.svg';
import { AccessScreen } from './screens/access/AccessScreen';
import { Account } from './screens/Account';
import { Audit } from './screens/Audit';
import { Wall } from './screens/device/Wall';
import { Drift } from './screens/Drift';
import { Fleet } from './screens/Fleet';
import { Approvals } from './screens/job/Approvals';
import { History } from './screens/job/History';
import { JobScreen } from './screens/job/JobScreen';
import { NodeScreen } from './screens/node/NodeScreen';
import { Run } from './screens/run/Run';
import { Secrets } from './screens/Secrets';
import { cli } from './text/cli';
import { Button, Copyable } from './ui/Button';
import { Page } from './ui/Page';
import { Empty, Fetched, Loading, Notice, RelayMessage } from './ui/States';

const AssistantScreen = lazy(() => import('./screens/assistant/AssistantScreen'));
const Replay = lazy(() => import('./screens/Replay'));

function CentredCard({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <main className="porch card stack">
      <img src={logo} alt="" width={44} height={44} />
      <h1>{title}</h1>
      {children}
    </main>
  );
}

/**
 * Catches a screen that fails to load. After an upgrade of the relay, the scripts that an open page
 * would fetch next are gone.
 */
class ScreenErrorBoundary extends Component<{ children: ReactNode }, { isBroken: boolean }> {
  override state = { isBroken: false };

  static getDerivedStateFromError(): { isBroken: boolean } {
    return { isBroken: true };
  }

  override render(): ReactNode {
    if (!this.state.isBroken) return this.props.children;
    return (
      <Page title="This screen could not be shown">
        <Empty
          icon={RefreshCw}
          title="Reload the page"
          role="alert"
          action={<Button onPress={() => location.reload()}>Reload</Button>}
        >
          The relay may have been upgraded, or been out of reach. Jobs go on regardless.
        </Empty>
      </Page>
    );
  }
}

function Screens(): ReactNode {
  const [path] = useLocation();
  return (
    <ScreenErrorBoundary key={path.split('/', 3).join('/')}>
      <Suspense fallback={<Loading />}>
        <Switch>
          <Route path="/">
            <Fleet />
          </Route>
          <Route path="/nodes/:name/:tab?">
            {({ name, tab }) => <NodeScreen name={name} tab={tab} />}
          </Route>
          <Route path="/wall">
            <Wall />
          </Route>
          <Route path="/run/:tab?">{({ tab }) => <Run tab={tab} />}</Route>
          <Route path="/assistant/:tab?">{({ tab }) => <AssistantScreen tab={tab} />}</Route>
          <Route path="/approvals">
            <Approvals />
          </Route>
          <Route path="/jobs">
            <History />
          </Route>
          <Route path="/jobs/:id">{({ id }) => <JobScreen id={id} />}</Route>
          <Route path="/replay/:id">{({ id }) => <Replay id={id} />}</Route>
          <Route path="/drift">
            <Drift />
          </Route>
          <Route path="/secrets">
            <Secrets />
          </Route>
          <Route path="/audit">
            <Audit />
          </Route>
          <Route path="/access/:tab?">{({ tab }) => <AccessScreen tab={tab} />}</Route>
          <Route path="/account">
            <Account />
          </Route>
          <Route path="/nodes">
            <Redirect to="/" replace />
          </Route>
          <Route>
            <Page title="Not found">
              <Empty icon={Compass} title="There is no such screen">
                <Link href="/">Go to the fleet</Link>
              </Empty>
            </Page>
          </Route>
        </Switch>
      </Suspense>
    </ScreenErrorBoundary>
  );
}

function SignedIn(): ReactNode {
  const me = useWhoAmI();
  const rights = me.data?.roles.length
    ? JSON.stringify([me.data.roles, me.data.classes])
    : undefined;
  const hasRole = rights !== undefined;
  const { refetch } = me;
  useEffect(retryFailures, [rights]);
  useEffect(() => {
    const controller = new AbortController();
    // Without a role there is nothing to follow, so it asks.
    const timer = hasRole ? undefined : setInterval(() => void refetch(), 3000);
    if (hasRole) void followFleet(controller.signal);
    return () => {
      clearInterval(timer);
      controller.abort();
    };
  }, [hasRole, refetch]);
  if (hasRole)
    return (
      <Frame>
        <Screens />
      </Frame>
    );
  return (
    <CentredCard title={me.data ? 'You have no role yet' : 'Drover'}>
      <Fetched query={me}>
        {({ name }) => (
          <>
            <p className="soft">
              You are signed in as {name}. This page opens as soon as an admin gives you a role:
            </p>
            <Copyable label="What an admin runs" text={cli(['grant', name, 'viewer'])} />
            <Button onPress={() => void signOut()}>Sign out</Button>
          </>
        )}
      </Fetched>
    </CentredCard>
  );
}

export function App(): ReactNode {
  const { id, notice } = useStore(session);
  const [isRestored, setRestored] = useState(false);
  useEffect(() => {
    const onAddress = (): void =>
      void (isSecureContext && restoreSession().then(() => setRestored(true)));
    onAddress();
    addEventListener('hashchange', onAddress);
    return () => removeEventListener('hashchange', onAddress);
  }, []);
  // Nothing that one person was shown or has begun is left for the next.
  useEffect(
    () => () => {
      queries.clear();
      dropDrafts();
      dropTransfers();
    },
    [id],
  );
  if (!isSecureContext)
    return (
      <CentredCard title="Drover needs HTTPS">
        <p className="soft">Open the relay’s own address, or use a proxy that has a certificate.</p>
      </CentredCard>
    );
  if (!isRestored)
    return (
      <CentredCard title="Drover">
        <Loading />
      </CentredCard>
    );
  if (id) return <SignedIn key={id} />;
  return (
    <CentredCard title="Sign in to Drover">
      {notice && (
        <Notice tone="bad">
          <RelayMessage text={notice} />
        </Notice>
      )}
      <Button variant="primary" icon={LogIn} autoFocus onPress={() => void signIn()}>
        Sign in
      </Button>
      <p className="soft">
        Or run <code>drover open</code> where you are signed in already.
      </p>
    </CentredCard>
  );
}
