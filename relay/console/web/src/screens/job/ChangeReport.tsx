// What a change would do on a node, or did.

import type { ReactNode } from 'react';

import { listOf, type Params, recordOf } from '../../api/jobs';
import { inConsoleTerms } from '../../text/advice';
import { inert } from '../../text/format';
import type { Tone } from '../../text/outcomes';
import { Badge } from '../../ui/Page';
import { Diff, Output } from '../../ui/Text';

const STATES = new Map<unknown, [Tone, string]>([
  ['unchanged', ['quiet', 'already done']],
  ['skipped', ['quiet', 'not for these nodes']],
  ['done', ['good', 'done']],
  ['failed', ['bad', 'failed']],
  ['interrupted', ['warn', 'interrupted']],
  ['undone', ['warn', 'undone']],
]);

const NOTHING_TO_DO = 'nothing to do, unless the steps before change that';

export function isPreview(value: Params): boolean {
  return !value.applied && listOf(value.steps).length > 0;
}

function Entry({ entry }: { entry: Params }): ReactNode {
  const isUnexpected = entry.state === 'unchanged' && Boolean(entry.conditional);
  const [tone, state] = STATES.get(entry.state) ?? [];
  return (
    <li className="stack">
      <div className="row">
        <span className="step-number">{inert(entry.step)}</span>
        <strong className="mono">{inert(entry.summary)}</strong>
        {tone && <Badge tone={tone}>{isUnexpected ? NOTHING_TO_DO : state}</Badge>}
        {entry.conditional && !tone ? (
          <Badge tone="quiet">conditional on what it finds</Badge>
        ) : null}
        {entry.protected ? <Badge tone="bad">protected</Badge> : null}
      </div>
      {listOf(entry.notes).map((note, index) => (
        <small key={index} className="soft">
          {inConsoleTerms(inert(note))}
        </small>
      ))}
      {entry.irreversible ? (
        <small className="noted">Cannot be undone: {inert(entry.irreversible)}</small>
      ) : null}
      <Diff diff={entry.diff} />
      <Output text={inert(entry.output)} />
    </li>
  );
}

export function ChangeReport({ value }: { value: Params }): ReactNode {
  const entries = listOf(value.steps).map(recordOf);
  return (
    <>
      {entries.length > 0 && (
        <ol className="entries">
          {entries.map((entry, index) => (
            <Entry key={index} entry={entry} />
          ))}
        </ol>
      )}
      {listOf(value.notes).map((note, index) => (
        <p key={index} className="soft">
          {inConsoleTerms(inert(note))}
        </p>
      ))}
      {listOf(value.remains).map((what, index) => (
        <p key={index} className="noted">
          Cannot be undone, and remains: {inert(what)}
        </p>
      ))}
    </>
  );
}
