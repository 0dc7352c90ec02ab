// The parts of a browser around its page: the tabs, the address bar, and a dialog that the page has
// opened.

import { ArrowLeft, ArrowRight, LoaderCircle, Plus, RotateCw, X } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Form } from 'react-aria-components';

import { listOf, type Params, recordOf } from '../../api/jobs';
import { inert } from '../../text/format';
import { Button } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import type { BrowserControls } from './browserControls';

/** Completes an address as people type it into an address bar. */
export function addressOf(typed: string): string {
  const text = typed.trim();
  if (/^[a-z][a-z0-9+.-]*:(?!\d)/i.test(text) || !text) return text;
  return `${/^(localhost|[\d.]+|\[.*\])(:|\/|$)/i.test(text) ? 'http' : 'https'}://${text}`;
}

interface Props {
  scene: Params;
  /** This is absent for somebody who may only watch. */
  controls?: BrowserControls;
}

export function TabStrip({ scene, controls }: Props): ReactNode {
  return (
    <div className="tab-strip" role="group" aria-label="The device’s tabs">
      {listOf(scene.tabs)
        .map(recordOf)
        .map(({ id, title }) => (
          <div key={inert(id)} className="browser-tab" data-current={id === scene.tab}>
            <button
              aria-pressed={id === scene.tab}
              disabled={!controls}
              onClick={() => controls?.act('switch-tab', { tabId: id })}
            >
              {inert(title) || 'Untitled'}
            </button>
            {controls && (
              <Button
                variant="plain"
                icon={X}
                aria-label={`Close ${inert(title)}`}
                onPress={() => controls.act('close-tab', { tabId: id, askFirst: true })}
              />
            )}
          </div>
        ))}
      {controls && (
        <Button
          variant="plain"
          icon={Plus}
          aria-label="New tab"
          onPress={() => controls.act('new-tab')}
        />
      )}
    </div>
  );
}

/** What has been typed belongs to one tab, so give each tab's bar its own key. */
export function AddressBar({ scene, controls }: Props): ReactNode {
  const [typed, setTyped] = useState<string>();
  const url = typeof scene.url === 'string' ? scene.url : '';
  const go = (operation: string, params?: Params): void => {
    controls?.go(operation, { ...params, tabId: scene.tab });
    setTyped(undefined);
  };
  return (
    <Form
      className="address-bar"
      onSubmit={(event) => {
        event.preventDefault();
        // A scene has only the start of a very long address.
        if (typed === undefined && url.endsWith('…')) go('reload');
        else go('navigate', { url: addressOf(typed ?? url) });
      }}
    >
      <Button
        variant="plain"
        icon={ArrowLeft}
        aria-label="Back"
        isDisabled={!controls}
        onPress={() => go('back')}
      />
      <Button
        variant="plain"
        icon={ArrowRight}
        aria-label="Forward"
        isDisabled={!controls}
        onPress={() => go('forward')}
      />
      {controls?.stop ? (
        <Button variant="plain" icon={X} aria-label="Stop loading" onPress={controls.stop} />
      ) : (
        <Button
          variant="plain"
          icon={RotateCw}
          aria-label="Reload"
          isDisabled={!controls}
          onPress={() => go('reload')}
        />
      )}
      <input
        aria-label="Address"
        inputMode="url"
        autoCapitalize="none"
        spellCheck={false}
        readOnly={!controls}
        value={typed ?? inert(url)}
        onChange={(event) => setTyped(event.target.value)}
        onKeyDown={(event) => event.key === 'Escape' && setTyped(undefined)}
      />
      <span className="page-loading" role="status">
        {scene.loading === true && <LoaderCircle role="img" aria-label="The page is loading" />}
      </span>
    </Form>
  );
}

export function PageDialog({ scene, controls }: Props): ReactNode {
  const { type, message, defaultValue } = recordOf(scene.dialog);
  const [text, setText] = useState<string>();
  const isLeaving = type === 'beforeunload';
  const answer = (action: string): void =>
    controls?.act('handle-dialog', { tabId: scene.tab, action, promptText: text });
  return (
    <Form
      className="notice warn stack"
      onSubmit={(event) => {
        event.preventDefault();
        answer('accept');
      }}
    >
      <span role="alert">
        {isLeaving ? 'Leave this page? Changes that you made may not be saved.' : 'The page says: '}
        {!isLeaving && <q>{inert(message)}</q>}
      </span>
      {controls && type === 'prompt' && (
        <Field label="Answer" value={text ?? inert(defaultValue)} onChange={setText} />
      )}
      {controls && (
        <div className="buttons">
          <Button type="submit">{isLeaving ? 'Leave' : 'Accept'}</Button>
          <Button onPress={() => answer('dismiss')}>{isLeaving ? 'Stay' : 'Dismiss'}</Button>
        </div>
      )}
    </Form>
  );
}
