// The nodes, kept up to date by one stream, which also says when to ask for everything else again.

import type { Kind } from '@proto/common_pb';
import { type Matches, type Node, Operator } from '@proto/operator_pb';
import { useQuery, type UseQueryResult } from '@tanstack/react-query';

import { byName } from '../text/names';
import { operator } from './client';
import { refresh, retryFailures } from './queries';
import { keepCallOpen } from './socket';
import { Store, useStore } from './store';
import { backOff } from './wait';

export interface Fleet {
  /** They are sorted by name. */
  nodes: Node[];
  byId: ReadonlyMap<string, Node>;
  /** Every node has arrived at least once. */
  loaded: boolean;
  /** This rises with each change. */
  revision: number;
}

const NONE: Fleet = { nodes: [], byId: new Map(), loaded: false, revision: 0 };
export const fleet = new Store(NONE);
/** This holds the time at which the relay was lost, for as long as it is. */
export const lostAt = new Store<number | undefined>(undefined);

export async function followFleet(signal: AbortSignal): Promise<void> {
  let known = new Map<string, Node>();
  let isFirst = true;
  let isChanged = true;
  const publish = (loaded: boolean): void => {
    const nodes = [...known.values()].sort((a, b) => byName(a.name, b.name));
    fleet.set({ nodes, byId: new Map(known), loaded, revision: fleet.get().revision + 1 });
  };
  fleet.set(NONE);
  lostAt.set(undefined);
  while (!signal.aborted) {
    await keepCallOpen(Operator.method.follow, {
      signal,
      onOpen(writer) {
        known = new Map();
        isFirst = true;
        isChanged = true;
        writer.send({});
        writer.finish();
      },
      onBreak: () => lostAt.set(lostAt.get() ?? Date.now()),
      onMessage({ nodes, gone, complete, stored }) {
        for (const node of nodes) known.set(node.id, node);
        for (const id of gone) known.delete(id);
        isChanged ||= nodes.length + gone.length > 0;
        // The first piece fills the screen while the rest of a large fleet is on its way.
        if (complete ? isChanged : fleet.get() === NONE) publish(complete);
        if (!complete) return;
        if (isFirst) {
          lostAt.set(undefined);
          retryFailures();
        }
        isFirst = false;
        isChanged = false;
        if (stored) void refresh();
      },
    }).catch(refresh);
    await backOff(4, signal);
  }
}

/** Finds a node by its name or its id. */
export function useNode(name: string): { node?: Node; loaded: boolean } {
  const { nodes, byId, loaded } = useStore(fleet);
  return { node: byId.get(name) ?? nodes.find((node) => node.name === name), loaded };
}

/** The relay alone reads selectors, so what is shown is what a job would get. */
export function useMatches(
  selector: string,
  kind?: Kind,
  widens = false,
): UseQueryResult<Matches & { selector: string }> {
  const { revision } = useStore(fleet);
  return useQuery<Matches & { selector: string }>({
    queryKey: ['matches', selector, kind, widens, revision],
    enabled: selector !== '',
    gcTime: 0,
    placeholderData: (earlier) => earlier,
    async queryFn({ signal }) {
      const ask = async (selector: string): Promise<Matches & { selector: string }> => ({
        ...(await operator.matchNodes({ selector, kind }, { signal })),
        selector,
      });
      const isWord =
        widens &&
        /^[\w.-]+$/.test(selector) &&
        selector.toLowerCase() !== 'all' &&
        !fleet.get().byId.has(selector);
      return ask(isWord ? `*${selector}*` : selector);
    },
  });
}
