// A device's browser, live, for a person to watch or to use.

import '../../styles/live.css';

import type { Node } from '@proto/operator_pb';
import { MousePointer2 } from 'lucide-react';
import { type ComponentProps, type ReactNode, useEffect, useRef, useState } from 'react';
import { ToggleButton } from 'react-aria-components';

import { useMe } from '../../api/queries';
import { commandOf } from '../../text/cli';
import { inert } from '../../text/format';
import { CliEquivalent } from '../../ui/Button';
import { Failure, Forbidden, Notice } from '../../ui/States';
import { useBrowserControls } from './browserControls';
import { InputOverlay } from './InputOverlay';
import { Panels } from './Panels';
import { Picker } from './Picker';
import { isReachable, Picture } from './Picture';
import { AddressBar, PageDialog, TabStrip } from './Toolbar';
import { useView } from './view';

/**
 * Takes the person's input while they are in control, and shows the picker that the page has open.
 */
function RemoteInput(props: ComponentProps<typeof InputOverlay>): ReactNode {
  const { view, fieldRef } = props;
  return (
    <>
      <InputOverlay {...props} />
      {view.picker && (
        <Picker
          key={inert(view.picker.number)}
          picker={view.picker}
          view={view}
          onDone={() => fieldRef.current?.focus()}
        />
      )}
    </>
  );
}

export function Live({ node }: { node: Node }): ReactNode {
  const me = useMe();
  const [control, setControl] = useState(false);
  const [epoch, setEpoch] = useState(0);
  const toggle = useRef<HTMLButtonElement>(null);
  const inputField = useRef<HTMLTextAreaElement>(null);
  const [maxWidth] = useState(() => (innerWidth < 700 ? 800 : 1280));
  const params = { logs: true, max_width: maxWidth, control: control || undefined };
  const view = useView(
    node.name,
    isReachable(node) && me.may('PAGE_READ') ? params : undefined,
    epoch,
  );
  // Only taking control gives the page the keyboard. A device that comes back must not catch what
  // is typed elsewhere.
  useEffect(() => inputField.current?.focus(), [control, epoch]);
  const ownControls = useBrowserControls(node.name);
  // What a device refused while it was paused or away no longer holds once it is back.
  const [wasReachable, setWasReachable] = useState(isReachable(node));
  if (wasReachable !== isReachable(node)) {
    setWasReachable(isReachable(node));
    ownControls.forgetError();
  }
  if (!me.may('PAGE_READ'))
    return (
      <Forbidden>
        A live view needs the class <code>page-read</code>.
      </Forbidden>
    );
  const mayAct = me.may('PAGE_ACT') && !node.readOnly;
  const controls = mayAct && isReachable(node) ? ownControls : undefined;
  const isInControl = control && isReachable(node) && !view.failure;
  const scene = view.scene ?? {};
  return (
    <>
      <div className="browser" data-control={isInControl}>
        <TabStrip {...{ scene, controls }} />
        <div className="browser-bar">
          <AddressBar key={inert(scene.tab)} {...{ scene, controls }} />
          {mayAct && (
            <ToggleButton
              ref={toggle}
              className={`button ${isInControl ? 'primary' : 'usual'}`}
              isSelected={isInControl}
              isDisabled={!isReachable(node)}
              onChange={(isWanted) => {
                setControl(isWanted);
                setEpoch(epoch + 1);
              }}
            >
              <MousePointer2 aria-hidden />
              {isInControl ? 'In control' : 'Take control'}
            </ToggleButton>
          )}
        </div>
        <Failure error={ownControls.error} />
        {scene.dialog ? (
          <PageDialog key={JSON.stringify(scene.dialog)} {...{ scene, controls }} />
        ) : null}
        <Picture node={node} view={view} retry={() => setEpoch(epoch + 1)}>
          {isInControl && (
            <RemoteInput
              fieldRef={inputField}
              view={view}
              name={node.name}
              onLeave={() => toggle.current?.focus()}
            />
          )}
          {view.missed && (
            <div className="missed">
              <Notice tone="warn">{inert(view.missed)}</Notice>
            </div>
          )}
        </Picture>
      </div>
      {isInControl && (
        <p className="soft with-keyboard">
          Your mouse and keyboard go to the page. Shift+Esc takes the keyboard back.
        </p>
      )}
      <CliEquivalent
        command={commandOf(
          ownControls.request ?? { selector: node.name, operation: 'screenshot', params: {} },
        )}
      />
      <Panels scene={scene} device={node.name} mayAct={mayAct} />
    </>
  );
}
