import { type Node, NodeState } from '@proto/operator_pb';
import { Camera } from 'lucide-react';
import type { ReactNode } from 'react';

import { inert } from '../../text/format';
import { verdict } from '../../text/outcomes';
import { Again, Button } from '../../ui/Button';
import { usePress } from '../../ui/press';
import { Failure, Loading, Said } from '../../ui/States';
import { Screenshot } from '../job/Results';
import type { View } from './view';

export function isThere(node: Node): boolean {
  return node.state !== NodeState.OFFLINE && node.state !== NodeState.PAUSED;
}

/** For a Kelpie app, which has no live view. */
function OnDemand({ node }: { node: Node }): ReactNode {
  const taking = usePress(async (sender) => {
    const [result] = (
      await sender.carryOut({ selector: node.name, operation: 'screenshot', params: {} })
    ).results;
    if (!result?.report?.attachment) throw new Error(result && verdict(result));
    return result;
  });
  return (
    <div className="stack on-demand">
      {taking.data ? (
        <Screenshot result={taking.data} />
      ) : (
        <p className="soft">This device has no live view.</p>
      )}
      <Failure error={taking.error} />
      <Button icon={Camera} isPending={taking.isPending} onPress={() => taking.press()}>
        Take a screenshot
      </Button>
    </div>
  );
}

/** A picture that is not live is dimmed, and says why. */
export function Picture({
  node,
  view,
  retry,
  children,
}: {
  node: Node;
  view: View;
  retry(): void;
  children?: ReactNode;
}): ReactNode {
  const { canvas, hasPicture, isLive, trouble } = view;
  if (trouble?.code === 'unsupported') return <OnDemand node={node} />;
  const why = (): ReactNode => {
    if (!isThere(node))
      return (
        <p>
          {inert(node.name)} is {NodeState[node.state].toLowerCase()}.
        </p>
      );
    if (!trouble) return <Loading what={hasPicture ? 'Reconnecting' : 'Connecting'} />;
    return (
      <>
        <p role="alert">
          <Said text={trouble.message} />
        </p>
        <Again ask={retry}>Try again</Again>
      </>
    );
  };
  return (
    <div className={`picture${hasPicture ? '' : ' blank'}`}>
      <div className="glass">
        <canvas
          ref={canvas}
          role="img"
          aria-label={`The screen of ${inert(node.name)}`}
          data-live={isLive && hasPicture}
        />
        {children}
      </div>
      {!(isLive && hasPicture) && <div className="veil">{why()}</div>}
    </div>
  );
}
