// What pages have asked the relay, and when they ask again.

import { PermissionClass } from '@proto/access_pb';
import type { Job, Person } from '@proto/operator_pb';
import { QueryClient, useQuery, type UseQueryResult } from '@tanstack/react-query';

import { operator } from './client';
import { DroverError } from './errors';
import { sleep } from './wait';

export const queries = new QueryClient({
  defaultOptions: {
    queries: {
      networkMode: 'always',
      refetchOnWindowFocus: false,
      structuralSharing: false,
      retry: (failures, error) => failures < 2 && DroverError.of(error).isTransient,
    },
    mutations: { networkMode: 'always' },
  },
});

/** A query whose key starts with this is asked again whenever the relay stores anything. */
export const STORED = 'stored';
const MIN_GAP_MS = 200;
let isDue = false;
let isRefreshing = false;

/** Fetches something that the relay keeps, and does so again whenever the relay stores anything. */
export function useStored<T>(
  key: unknown[],
  ask: (signal: AbortSignal) => Promise<T>,
  keepsEarlier = false,
): UseQueryResult<T> {
  return useQuery<T>({
    queryKey: [STORED, ...key],
    queryFn: ({ signal }) => ask(signal),
    placeholderData: (earlier) => (keepsEarlier ? earlier : undefined),
  });
}

export function storedNow<T>(key: unknown[]): T | undefined {
  return queries.getQueryData<T>([STORED, ...key]);
}

/**
 * Fetches the stored things again. It runs one round at a time, so that a slow link is never asked
 * for more than it can bring.
 */
export async function refresh(): Promise<void> {
  isDue = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isDue) {
    // One that is under way may have been answered before the change.
    isDue = queries.isFetching({ queryKey: [STORED] }) > 0;
    await queries.invalidateQueries(
      // A refusal is itself stored, in the audit log, so to ask again would never end.
      {
        queryKey: [STORED],
        predicate: ({ state }) =>
          !state.error || DroverError.of(state.error).code !== 'not_allowed',
      },
      { cancelRefetch: false },
    );
    await sleep(MIN_GAP_MS);
  }
  isRefreshing = false;
}

/** Call it after a break in the connection, or a change of rights. */
export function retryFailures(): void {
  void queries.invalidateQueries({ predicate: ({ state }) => state.status === 'error' });
}

export function useWhoAmI(): UseQueryResult<Person> {
  // Many components read it, and none of them needs it asked for again.
  return useQuery({
    queryKey: [STORED, 'me'],
    queryFn: ({ signal }) => operator.whoAmI({}, { signal }),
    staleTime: Infinity,
  });
}

export interface Me {
  name: string;
  admin: boolean;
  /** Says whether the person has this permission on some node. The relay decides for each node. */
  may(permission: keyof typeof PermissionClass): boolean;
}

export function useMe(): Me {
  const me = useWhoAmI().data;
  return {
    name: me?.name ?? '',
    admin: me?.admin ?? false,
    may: (permission) => me?.classes.includes(PermissionClass[permission]) ?? false,
  };
}

export function usePending(): UseQueryResult<Job[]> {
  return useStored(
    ['pending'],
    async (signal) => (await operator.listJobs({ pending: true, limit: 100 }, { signal })).jobs,
  );
}

export interface Schema {
  properties: Record<
    string,
    { type: string; description: string; enum?: string[]; items?: { type: string } }
  >;
  required: string[];
}

export interface CatalogueEntry {
  name: string;
  help: string;
  params: Schema;
  /** The operation is one of a browser's methods. */
  method?: boolean;
}

export function useCatalogue(): UseQueryResult<{
  operations: CatalogueEntry[];
  steps: CatalogueEntry[];
}> {
  return useQuery({
    queryKey: ['catalogue'],
    queryFn: async () =>
      JSON.parse((await operator.describe({})).json) as {
        operations: CatalogueEntry[];
        steps: CatalogueEntry[];
      },
    staleTime: Infinity,
  });
}
