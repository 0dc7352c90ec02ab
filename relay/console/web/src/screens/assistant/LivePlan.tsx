// An approved plan whose remaining steps would run without another question.

import { type LivePlan as Plan, RespondRequest_Verdict as Verdict } from '@proto/assistant_pb';
import { useMutation } from '@tanstack/react-query';
import { X } from 'lucide-react';
import type { ReactNode } from 'react';

import { assistant } from '../../api/assistant';
import { inert } from '../../text/format';
import { Button } from '../../ui/Button';
import { When } from '../../ui/Page';
import { Failure } from '../../ui/States';

export function LivePlan({ conversation, plan }: { conversation: string; plan: Plan }): ReactNode {
  const withdrawing = useMutation({
    mutationFn: () =>
      assistant.respond({ conversation, entry: plan.entry, verdict: Verdict.WITHDRAW }),
  });
  return (
    <section className="card result warn" aria-label="The live plan">
      <h2 className="mono">{inert(plan.headline)}</h2>
      <p className="soft">
        These approved steps can still run unasked. The approval lapses{' '}
        <When ms={plan.lapsesUnixMs} />.
      </p>
      {plan.stepsLeft.map((step, index) => (
        <p key={index} className="mono">
          {inert(step)}
        </p>
      ))}
      <Failure error={withdrawing.error} />
      <div className="buttons end">
        <Button icon={X} isPending={withdrawing.isPending} onPress={() => withdrawing.mutate()}>
          Withdraw the plan
        </Button>
      </div>
    </section>
  );
}
