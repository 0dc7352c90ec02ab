import type { Kind } from '@proto/common_pb';
import { type Node, NodeState } from '@proto/operator_pb';
import { Search } from 'lucide-react';
import { type ReactNode, useMemo } from 'react';
import { Input, Label, Text, TextField } from 'react-aria-components';

import { DroverError } from '../api/errors';
import { fleet, useMatches } from '../api/fleet';
import { useStore } from '../api/store';
import { count } from '../text/format';
import { foldNames } from '../text/names';
import { RelayMessage } from './States';

export interface MatchedNodes {
  /** This is absent until the relay has answered. */
  nodes?: Node[];
  /** This is what the relay was asked, which may be wider than what was typed. */
  selector: string;
  remark?: string;
}

/**
 * With `widens`, a bare word finds every name that holds it. That is for looking, and never for a
 * job.
 */
export function useMatchedNodes(typed: string, kind?: Kind, widens = false): MatchedNodes {
  const selector = typed.trim();
  const { byId } = useStore(fleet);
  const { data, error } = useMatches(selector, kind, widens);
  return useMemo(() => {
    if (!selector) return { selector };
    if (error) return { selector, nodes: [], remark: DroverError.of(error).message };
    return {
      selector: data?.selector ?? selector,
      nodes: data?.ids.flatMap((id) => byId.get(id) ?? []),
      remark: data?.warnings[0],
    };
  }, [selector, data, error, byId]);
}

function Summary({ nodes, remark, lists }: MatchedNodes & { lists: boolean }): ReactNode {
  if (!nodes) return 'Names, globs and ranges add up; labels and facts narrow; ! excludes.';
  if (!nodes.length) return remark ? <RelayMessage text={remark} /> : 'Nothing matches.';
  const offline = nodes.filter((node) => node.state === NodeState.OFFLINE).length;
  const names = lists ? foldNames(nodes.slice(0, 500).map((node) => node.name)) : '';
  return (
    <>
      <strong>{count(nodes.length, 'node')}</strong>
      {offline > 0 && `, ${offline.toLocaleString('en')} offline`}
      {lists && (
        <>
          :{' '}
          <span className="mono">
            {names.slice(0, 300)}
            {(names.length > 300 || nodes.length > 500) && '…'}
          </span>
        </>
      )}
      {remark && (
        <>
          . <RelayMessage text={remark} />
        </>
      )}
    </>
  );
}

interface Props {
  label: string;
  value: string;
  onChange(value: string): void;
  chosen: MatchedNodes;
  /** The matches are shown below anyway. */
  isSearch?: boolean;
  required?: boolean;
}

export function SelectorBox({
  label,
  value,
  onChange,
  chosen,
  isSearch = false,
  required,
}: Props): ReactNode {
  return (
    <TextField
      className="field selector"
      {...{ value, onChange }}
      isRequired={required}
      autoComplete="off"
    >
      <Label className={isSearch ? 'unseen' : undefined}>{label}</Label>
      <div className="with-icon">
        <Search aria-hidden />
        <Input
          className="mono"
          placeholder="web-*,env=prod,!web-03"
          autoCapitalize="none"
          autoCorrect="off"
          spellCheck={false}
        />
      </div>
      <Text slot="description" aria-live="polite">
        <Summary {...chosen} lists={!isSearch} />
      </Text>
    </TextField>
  );
}
