// A job's results. Nodes with the same result form one group.

import { type Captured, Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';
import { type ReactNode, useMemo, useState } from 'react';

import { listOf, objectOf, type Params, recordOf } from '../../api/jobs';
import { bytes, count, inert } from '../../text/format';
import { foldNames } from '../../text/names';
import { explanation, outcomeOf, toneOf } from '../../text/outcomes';
import { Button } from '../../ui/Button';
import { useImage } from '../../ui/hooks';
import { Badge } from '../../ui/Page';
import { RelayMessage } from '../../ui/States';
import { Output, Value } from '../../ui/Text';
import { ChangeReport, isPreview } from './ChangeReport';
import { OutcomeBadge } from './OutcomeCounts';

const PAGE = 20;

export interface Group {
  first: NodeResult;
  results: NodeResult[];
  value: Params;
  detail: string;
}

export function textOf(captured?: Captured): string {
  if (!captured) return '';
  const decode = (part: Uint8Array): string => new TextDecoder().decode(part);
  if (!captured.omitted) return decode(new Uint8Array([...captured.head, ...captured.tail]));
  return `${decode(captured.head)}\n[drover: ${bytes(Number(captured.omitted))} cut here]\n${decode(captured.tail)}`;
}

/**
 * With `byName`, results that differ only in their own node's name fold too. The odd ones come
 * first, to be seen on a small screen.
 */
function groupResults(results: NodeResult[], byName: boolean): Group[] {
  const keyOf = (result: NodeResult): string => {
    const { value, stdout, stderr, attachment } = result.report ?? {};
    return JSON.stringify([
      outcomeOf(result),
      result.undoneBy,
      explanation(result),
      value,
      textOf(stdout),
      textOf(stderr),
      attachment && result.nodeId,
    ]);
  };
  const exact = Map.groupBy(results, keyOf);
  const general = Map.groupBy(exact, ([key, [first, second]]) =>
    byName && first && !second ? key.replaceAll(first.node, '{{node}}') : key,
  );
  const groups = [...general.values()].flatMap((alike): Group[] => {
    const members = alike.flatMap(([, members]) => members);
    const [first] = members;
    if (!first) return [];
    const shown = (text = ''): string =>
      alike.length > 1 ? text.replaceAll(first.node, '{{node}}') : text;
    return [
      {
        first,
        results: members,
        value: objectOf(shown(first.report?.value)),
        detail: shown(explanation(first)),
      },
    ];
  });
  const rank = ({ first }: Group): number =>
    ['bad', 'warn', 'busy', 'quiet', 'good'].indexOf(toneOf(outcomeOf(first)));
  return groups.sort((a, b) => rank(a) - rank(b) || b.results.length - a.results.length);
}

export function Screenshot({ result }: { result: NodeResult }): ReactNode {
  const { data, mediaType = '' } = result.report?.attachment ?? {};
  const image = useImage(data, mediaType);
  return (
    mediaType.startsWith('image/') && (
      <img
        ref={image}
        className="screenshot"
        alt={`What the browser showed, for ${inert(result.node)}`}
      />
    )
  );
}

function Body({
  group: { first, value },
  isChange,
}: {
  group: Group;
  isChange: boolean;
}): ReactNode {
  const { stdout, stderr, error } = first.report ?? {};
  const verifications = listOf(value.verified).map(recordOf);
  return (
    <>
      <Output text={textOf(stdout)} />
      <Output text={textOf(stderr)} label="stderr" />
      {isChange ? <ChangeReport value={value} /> : !error && <Value value={value} />}
      {isChange &&
        verifications.map((verification, index) => (
          <p key={index} className="row">
            <Badge tone={verification.passed ? 'good' : 'bad'}>
              {verification.passed ? 'verified' : 'not verified'}
            </Badge>
            {inert(verification.device)} at {inert(verification.url)}
            {verification.error ? `: ${inert(verification.error)}` : ''}
          </p>
        ))}
      <Screenshot result={first} />
    </>
  );
}

interface Props {
  results: NodeResult[];
  isChange?: boolean;
  /** This takes the place of the usual body, unless it gives nothing. */
  body?(group: Group): ReactNode;
}

export function Results({ results, isChange = false, body }: Props): ReactNode {
  const groups = useMemo(() => groupResults(results, isChange), [results, isChange]);
  const [limit, setLimit] = useState(PAGE);
  return (
    <>
      {groups.slice(0, limit).map((group) => {
        const outcome = outcomeOf(group.first);
        const names = foldNames(group.results.map((result) => result.node));
        const willChange =
          isChange &&
          isPreview(group.value) &&
          [Outcome.WAITING, Outcome.SUCCEEDED].includes(outcome);
        return (
          <article
            key={group.first.nodeId}
            className={`card result ${toneOf(outcome)}`}
            aria-label={inert(names).slice(0, 200)}
          >
            <div className="result-head">
              <h3 className="mono">{inert(names)}</h3>
              <span className="soft">{count(group.results.length, 'node')}</span>
              {willChange ? (
                <Badge tone="busy">
                  {outcome === Outcome.WAITING ? 'will change' : 'would change'}
                </Badge>
              ) : (
                !(body && 'drift' in group.value) && <OutcomeBadge outcome={outcome} />
              )}
              {group.first.undoneBy && <Badge tone="warn">undone by {group.first.undoneBy}</Badge>}
            </div>
            {group.detail && (
              <p>
                <RelayMessage text={group.detail} />
              </p>
            )}
            {body?.(group) || <Body group={group} isChange={isChange} />}
          </article>
        );
      })}
      {groups.length > limit && (
        <div className="buttons">
          <Button onPress={() => setLimit(limit * 2)}>
            Show more of {count(groups.length, 'group')}
          </Button>
        </div>
      )}
    </>
  );
}
