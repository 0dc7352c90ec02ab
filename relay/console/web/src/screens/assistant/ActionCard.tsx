// One call of the model: what it is, why, and how it went.

import {
  type ChatAction,
  ChatAction_State as State,
  RespondRequest_Verdict as Verdict,
} from '@proto/assistant_pb';
import { Check, Square, X } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';

import { assistant } from '../../api/assistant';
import { objectOf, recordOf } from '../../api/jobs';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import type { Tone } from '../../text/outcomes';
import { Action, showNothing } from '../../ui/Action';
import { Button } from '../../ui/Button';
import { Badge } from '../../ui/Page';
import { useSubmitOnce } from '../../ui/press';
import { Failure, RelayMessage, Warnings } from '../../ui/States';
import { Diff, Output } from '../../ui/Text';
import { PROTECTED } from '../job/controls';
import { MODES } from './settings';

const DIFF_COLUMN = 6;
const STATES: Record<State, [Tone, string]> = {
  [State.RUNNING]: ['busy', 'running'],
  [State.ASKING]: ['warn', 'awaits you'],
  [State.DONE]: ['good', 'done'],
  [State.FAILED]: ['bad', 'failed'],
  [State.DENIED]: ['quiet', 'denied'],
  [State.STOPPED]: ['quiet', 'stopped'],
  [State.UNCERTAIN]: ['bad', 'uncertain'],
};

export function StateBadge({
  action: { state, steps, withdrawn },
}: {
  action: ChatAction;
}): ReactNode {
  if (withdrawn) return <Badge tone="quiet">withdrawn</Badge>;
  const [tone, text] = STATES[state];
  return <Badge tone={tone}>{state === State.DONE && steps.length ? 'approved' : text}</Badge>;
}

interface Props {
  conversation: string;
  entry: number;
  action: ChatAction;
}

function Decision({ conversation, entry, action }: Props): ReactNode {
  const refusing = useSubmitOnce((_, verdict: Verdict) =>
    assistant.respond({ conversation, entry, verdict }),
  );
  const mode = { name: 'mode', label: 'From now on, in this mode', options: ['', 'plan', 'auto'] };
  return (
    <>
      <Failure error={refusing.error} />
      <div className="buttons end verdict">
        {action.state === State.ASKING ? (
          <>
            <Button icon={X} onPress={() => refusing.trigger(Verdict.DENY)}>
              Deny
            </Button>
            <Action
              label="Approve"
              icon={Check}
              variant="primary"
              title={action.steps.length ? 'Approve this plan' : 'Approve this action'}
              about={inert(action.headline)}
              fields={action.protected ? [PROTECTED, mode] : [mode]}
              confirm="Approve"
              command={({ sure }) =>
                cli(['approve', `${conversation}:${entry}`], { allowProtected: Boolean(sure) })
              }
              run={({ sure, mode = '' }) =>
                showNothing(
                  assistant.respond({
                    conversation,
                    entry,
                    verdict: Verdict.APPROVE,
                    allowProtected: Boolean(sure),
                    mode: MODES[mode],
                  }),
                )
              }
            />
          </>
        ) : (
          <Button icon={Square} onPress={() => refusing.trigger(Verdict.STOP)}>
            Stop this action
          </Button>
        )}
      </div>
    </>
  );
}

function Preview({ action }: { action: ChatAction }): ReactNode {
  return (
    <>
      <Diff diff={action.preview} column={DIFF_COLUMN} />
      {action.steps.map((step, index) => (
        <div key={index} className="stack">
          <div className="row">
            <strong>
              {index + 1}. {inert(step.headline)}
            </strong>
            {step.protected && <Badge tone="bad">protected</Badge>}
            {step.conditional && (
              <small className="soft">Its preview may change with the steps before.</small>
            )}
            {step.job && <Link href={`/jobs/${step.job}`}>Its job</Link>}
          </div>
          <Diff diff={step.preview} column={DIFF_COLUMN} />
        </div>
      ))}
    </>
  );
}

export function ActionCard(props: Props): ReactNode {
  const { headline, reason, state, warnings, result, job, phase } = props.action;
  const [head = '', ...rest] = result.split('\n');
  const why = head.startsWith('{') ? recordOf(objectOf(head).error).message : head;
  const isAsking = state === State.ASKING;
  return (
    <section className={`card result ${STATES[state][0]}`}>
      <div className="result-head">
        <h2 className="mono">{inert(headline)}</h2>
        {job && (
          <small>
            <Link href={`/jobs/${job}`}>{inert(phase) || 'Its job'}</Link>
          </small>
        )}
        <StateBadge action={props.action} />
      </div>
      {reason && <p className="soft">The model’s reason: {inert(reason)}</p>}
      {why ? <RelayMessage text={String(why)} /> : null}
      {isAsking ? (
        <>
          <Preview action={props.action} />
          <Warnings warnings={warnings} />
        </>
      ) : (
        <details className="more-fields">
          <summary>Details</summary>
          <div className="stack">
            <Preview action={props.action} />
            <Output label="What the model was told" text={rest.join('\n')} />
          </div>
        </details>
      )}
      {(isAsking || (state === State.RUNNING && job)) && <Decision {...props} />}
    </section>
  );
}
