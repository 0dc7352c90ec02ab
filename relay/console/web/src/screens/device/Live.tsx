// A device's browser, live, for a person to watch or to use.

import '../../styles/live.css';

import type { Node } from '@proto/operator_pb';
import { MousePointer2 } from 'lucide-react';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { ToggleButton } from 'react-aria-components';

import { useMe } from '../../api/queries';
import { commandOf } from '../../text/cli';
import { inert } from '../../text/format';
import { Cli } from '../../ui/Button';
import { Failure, Forbidden, Notice } from '../../ui/States';
import { Hands } from './Hands';
import { Panels } from './Panels';
import { Picker } from './Picker';
import { isThere, Picture } from './Picture';
import { useSteering } from './steering';
import { AddressBar, PageDialog, TabStrip } from './Toolbar';
import { useView } from './view';

export function Live({ node }: { node: Node }): ReactNode {
  const me = useMe();
  const [control, setControl] = useState(false);
  const [epoch, setEpoch] = useState(0);
  const toggle = useRef<HTMLButtonElement>(null);
  const hands = useRef<HTMLTextAreaElement>(null);
  const [maxWidth] = useState(() => (innerWidth < 700 ? 800 : 1280));
  const params = { logs: true, max_width: maxWidth, control: control || undefined };
  const view = useView(node.name, isThere(node) && me.may('PAGE_READ') ? params : undefined, epoch);
  // Only taking control gives the page the keyboard. A device that comes back must not catch what
  // is typed elsewhere.
  useEffect(() => hands.current?.focus(), [control, epoch]);
  const allSteering = useSteering(node.name);
  // What a device refused while it was paused or away no longer holds once it is back.
  const [wasThere, setWasThere] = useState(isThere(node));
  if (wasThere !== isThere(node)) {
    setWasThere(isThere(node));
    allSteering.forgetError();
  }
  if (!me.may('PAGE_READ'))
    return (
      <Forbidden>
        A live view needs the class <code>page-read</code>.
      </Forbidden>
    );
  const mayAct = me.may('PAGE_ACT') && !node.readOnly;
  const steering = mayAct && isThere(node) ? allSteering : undefined;
  const isInControl = control && isThere(node) && !view.trouble;
  const scene = view.scene ?? {};
  return (
    <>
      <div className="browser" data-control={isInControl}>
        <TabStrip {...{ scene, steering }} />
        <div className="browser-bar">
          <AddressBar key={inert(scene.tab)} {...{ scene, steering }} />
          {mayAct && (
            <ToggleButton
              ref={toggle}
              className={`button ${isInControl ? 'primary' : 'usual'}`}
              isSelected={isInControl}
              isDisabled={!isThere(node)}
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
        <Failure error={allSteering.error} />
        {scene.dialog ? (
          <PageDialog key={JSON.stringify(scene.dialog)} {...{ scene, steering }} />
        ) : null}
        <Picture node={node} view={view} retry={() => setEpoch(epoch + 1)}>
          {isInControl && (
            <Hands
              fieldRef={hands}
              view={view}
              name={node.name}
              onLeave={() => toggle.current?.focus()}
            />
          )}
          {isInControl && view.picker && (
            <Picker
              key={inert(view.picker.number)}
              picker={view.picker}
              view={view}
              onDone={() => hands.current?.focus()}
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
      <Cli
        command={commandOf(
          allSteering.order ?? { selector: node.name, operation: 'screenshot', params: {} },
        )}
      />
      <Panels scene={scene} device={node.name} mayAct={mayAct} />
    </>
  );
}
