// What screens ask nodes by themselves. Each question is a job on record, so none is repeated
// without a reason.

import type { Job, Node } from '@proto/operator_pb';
import { useQuery, type UseQueryResult } from '@tanstack/react-query';

import { operator } from './client';
import { ask, isOver, type JobRequest, type Params } from './jobs';
import { STORED } from './queries';

const RECENT_JOBS = 30;
/** It bounds the relay's search for somebody who may see few jobs. */
const RECENT_MS = 2 * 86_400_000;

/**
 * Returns the latest jobs that have ended and may have changed something, on the node with this id
 * or else on any.
 */
export function useEndedJobs(node = ''): UseQueryResult<Job[]> {
  return useQuery({
    queryKey: [STORED, 'ended work', node],
    gcTime: 0,
    async queryFn({ signal }) {
      const request = {
        node,
        limit: RECENT_JOBS,
        withoutLooks: true,
        sinceUnixMs: BigInt(Date.now() - RECENT_MS),
      };
      const { jobs } = await operator.listJobs(request, { signal });
      const onlyReads = (job: Job): boolean =>
        Boolean(job.rollout?.consent?.dryRun) || job.summary.startsWith('download-files');
      return jobs.filter((job) => isOver(job) && !onlyReads(job));
    },
  });
}

/**
 * Asks when a screen opens, and again with each new `epoch` once there is one. An answer goes when
 * its screen does.
 */
export function useJobValue(
  request: JobRequest,
  epoch: string | undefined,
): UseQueryResult<Params> {
  const question = JSON.stringify(request);
  return useQuery<Params>({
    queryKey: ['answer', question, epoch],
    queryFn: () => ask<Params>(request),
    placeholderData: (earlier, query) => (query?.queryKey[1] === question ? earlier : undefined),
    enabled: epoch !== undefined,
    staleTime: Infinity,
    gcTime: 0,
    retry: false,
  });
}

/**
 * Returns what a server holds now. It is asked again whenever a job has ended there, whoever
 * started that.
 */
export function useLook(
  node: Node,
  operation: 'look' | 'drift',
  params: Params,
): UseQueryResult<Params> {
  // The jobs are read first, so that none can end unnoticed between the two answers.
  const { data: ended = [], isFetched } = useEndedJobs(node.id);
  return useJobValue(
    { selector: node.name, operation, params },
    isFetched ? ended.map(({ id }) => id).join() : undefined,
  );
}
