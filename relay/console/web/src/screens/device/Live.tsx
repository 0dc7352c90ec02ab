import type { Node } from '@proto/operator_pb';
import { useMutation } from '@tanstack/react-query';
import { ArrowLeft, ArrowRight, MousePointer2, Plus, RotateCw, X } from 'lucide-react';
import { lazy, type ReactNode, Suspense, useRef, useState } from 'react';
import { Form, Tab, TabList, TabPanel, Tabs, ToggleButton } from 'react-aria-components';

import { ask, listOf, type Order, type Params, recordOf } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { commandOf } from '../../text/cli';
import { inert } from '../../text/format';
import { Button, Cli } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import { Badge } from '../../ui/Page';
import { Failure, Forbidden, Loading } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { Hands } from './Hands';
import { isThere, Picture } from './Picture';
import { useView } from './view';

const TabChat = lazy(() => import('./TabChat'));

/** Absent for somebody who may only watch. */
type Act = ((operation: string, params?: Params) => void) | undefined;

/** As people type it into an address bar. */
export function addressOf(typed: string): string {
  const text = typed.trim();
  if (/^[a-z][a-z0-9+.-]*:(?!\d)/i.test(text) || !text) return text;
  return `${/^(localhost|[\d.]+|\[.*\])(:|\/|$)/i.test(text) ? 'http' : 'https'}://${text}`;
}

function TabStrip({ scene, act }: { scene: Params; act: Act }): ReactNode {
  return (
    <div className="tab-strip" role="group" aria-label="The device’s tabs">
      {listOf(scene.tabs)
        .map(recordOf)
        .map(({ id, title }) => (
          <div key={inert(id)} className="browser-tab" data-current={id === scene.tab}>
            <button aria-pressed={id === scene.tab} disabled={!act} onClick={() => act?.('switch-tab', { tabId: id })}>
              {inert(title) || 'Untitled'}
            </button>
            {act && (
              <Button
                look="plain"
                icon={X}
                aria-label={`Close ${inert(title)}`}
                onPress={() => act('close-tab', { tabId: id })}
              />
            )}
          </div>
        ))}
      {act && <Button look="plain" icon={Plus} aria-label="New tab" onPress={() => act('new-tab')} />}
    </div>
  );
}

function AddressBar({ url, act }: { url: string; act: Act }): ReactNode {
  const [typed, setTyped] = useState<string>();
  const go = (): void => {
    act?.('navigate', { url: addressOf(typed ?? url) });
    setTyped(undefined);
  };
  return (
    <Form
      className="address-bar"
      onSubmit={(event) => {
        event.preventDefault();
        go();
      }}
    >
      <Button look="plain" icon={ArrowLeft} aria-label="Back" isDisabled={!act} onPress={() => act?.('back')} />
      <Button look="plain" icon={ArrowRight} aria-label="Forward" isDisabled={!act} onPress={() => act?.('forward')} />
      <Button look="plain" icon={RotateCw} aria-label="Reload" isDisabled={!act} onPress={() => act?.('reload')} />
      <input
        aria-label="Address"
        inputMode="url"
        autoCapitalize="none"
        spellCheck={false}
        readOnly={!act}
        value={typed ?? url}
        onChange={(event) => setTyped(event.target.value)}
      />
    </Form>
  );
}

function PageDialog({ dialog, act }: { dialog: Params; act: Act }): ReactNode {
  const [text, setText] = useState(inert(dialog.defaultValue));
  return (
    <div className="notice warn stack" role="alert">
      <span>
        The page says: <q>{inert(dialog.message)}</q>
      </span>
      {act && dialog.type === 'prompt' && <Field label="Answer" value={text} onChange={setText} />}
      {act && (
        <div className="buttons">
          <Button onPress={() => act('handle-dialog', { action: 'accept', promptText: text || undefined })}>
            Accept
          </Button>
          <Button onPress={() => act('handle-dialog', { action: 'dismiss' })}>Dismiss</Button>
        </div>
      )}
    </div>
  );
}

const LOGS: Record<string, Column<Params>[]> = {
  console: [
    { name: 'Message', kind: 'lead', cell: ({ text }) => <span className="mono">{inert(text)}</span> },
    {
      name: 'Level',
      kind: 'aside',
      cell: ({ level }) => (
        <Badge tone={level === 'error' ? 'bad' : level === 'warn' ? 'warn' : 'quiet'}>{inert(level)}</Badge>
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

function Panels({ scene, device, mayAct }: { scene: Params; device: string; mayAct: boolean }): ReactNode {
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
      {Object.entries(LOGS).map(([name, columns]) => {
        const rows = listOf(scene[name]).map(recordOf);
        return (
          <TabPanel key={name} id={name}>
            {rows.length ? (
              <Table label={`Newest ${name} entries`} {...{ rows, columns }} keyOf={(_, index) => index} />
            ) : (
              <p className="soft">Nothing so far.</p>
            )}
          </TabPanel>
        );
      })}
    </Tabs>
  );
}

export function Live({ node }: { node: Node }): ReactNode {
  const me = useMe();
  const [control, setControl] = useState(false);
  const [epoch, setEpoch] = useState(0);
  const toggle = useRef<HTMLButtonElement>(null);
  const [maxWidth] = useState(() => (innerWidth < 700 ? 800 : 1280));
  const params = { logs: true, max_width: maxWidth, control: control || undefined };
  const view = useView(node.name, isThere(node) && me.may('PAGE_READ') ? params : undefined, epoch);
  const acting = useMutation({ mutationFn: (order: Order) => ask(order) });
  if (!me.may('PAGE_READ'))
    return (
      <Forbidden>
        A live view needs the class <code>page-read</code>.
      </Forbidden>
    );
  const mayAct = me.may('PAGE_ACT') && !node.readOnly;
  const act: Act = mayAct
    ? (operation, params = {}) => acting.mutate({ selector: node.name, operation, params })
    : undefined;
  const scene = view.scene ?? {};
  return (
    <>
      <div className="browser" data-control={control}>
        <TabStrip scene={scene} act={act} />
        <div className="browser-bar">
          <AddressBar url={inert(scene.url)} act={act} />
          {mayAct && (
            <ToggleButton
              ref={toggle}
              className={`button ${control ? 'primary' : 'usual'}`}
              isSelected={control}
              onChange={setControl}
            >
              <MousePointer2 aria-hidden />
              {control ? 'In control' : 'Take control'}
            </ToggleButton>
          )}
        </div>
        {scene.dialog ? <PageDialog dialog={recordOf(scene.dialog)} act={act} /> : null}
        <Picture node={node} view={view} retry={() => setEpoch(epoch + 1)}>
          {control && <Hands view={view} name={node.name} onLeave={() => toggle.current?.focus()} />}
        </Picture>
      </div>
      {control && (
        <p className="soft with-keyboard">Your mouse and keyboard go to the page. Shift+Esc takes the keyboard back.</p>
      )}
      <Failure error={acting.error} />
      <Cli command={commandOf(acting.variables ?? { selector: node.name, operation: 'screenshot', params: {} })} />
      <Panels scene={scene} device={node.name} mayAct={mayAct} />
    </>
  );
}
