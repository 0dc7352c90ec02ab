import { type Node, NodeState } from '@proto/operator_pb';
import { Camera } from 'lucide-react';
import type { ReactNode } from 'react';

import { inert } from '../../text/format';
import { describeResult } from '../../text/outcomes';
import { Button, RetryButton } from '../../ui/Button';
import { useSubmitOnce } from '../../ui/press';
import { Failure, Loading, RelayMessage } from '../../ui/States';
import { Screenshot } from '../job/Results';
import type { View } from './view';

export function isReachable(node: Node): boolean {
  return node.state !== NodeState.OFFLINE && node.state !== NodeState.PAUSED;
}

/** Offers screenshots of a Kelpie app, which has no live view. */
function OnDemand({ node }: { node: Node }): ReactNode {
  const taking = useSubmitOnce(async (sender) => {
    const [result] = (
      await sender.carryOut({ selector: node.name, operation: 'screenshot', params: {} })
    ).results;
    if (!result?.report?.attachment) throw new Error(result && describeResult(result));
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
      <Button icon={Camera} isPending={taking.isPending} onPress={() => taking.trigger()}>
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
  const { canvas, hasPicture, isLive, failure } = view;
  if (failure?.code === 'unsupported') return <OnDemand node={node} />;
  const why = (): ReactNode => {
    if (!isReachable(node))
      return (
        <p>
          {inert(node.name)} is {NodeState[node.state].toLowerCase()}.
        </p>
      );
    if (!failure) return <Loading what={hasPicture ? 'Reconnecting' : 'Connecting'} />;
    return (
      <>
        <p role="alert">
          <RelayMessage text={failure.message} />
        </p>
        <RetryButton onRetry={retry}>Try again</RetryButton>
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
