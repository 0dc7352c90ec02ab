import type { Job, Node } from '@proto/operator_pb';
import { History as HistoryIcon } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';

import { operator } from '../../api/client';
import { useStored } from '../../api/queries';
import { inert } from '../../text/format';
import { Button, CliEquivalent } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import { useParam } from '../../ui/hooks';
import { Page, When } from '../../ui/Page';
import { Empty, Fetched, Warnings } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { listedCounts, OutcomeCounts, StageBadge } from './OutcomeCounts';
import { isCommandOrChange, WriteUps } from './WriteUps';

const PAGE = 50;

function titleOf(job: Job): ReactNode {
  return (
    <Link className="mono clamp" href={`/jobs/${job.id}`}>
      {inert(job.summary)}
    </Link>
  );
}

export const JOB_COLUMNS: Column<Job>[] = [
  { name: 'What', kind: 'lead', cell: titleOf },
  {
    name: 'State',
    cell: (job) => (
      <span className="row tight">
        <StageBadge job={job} />
        <OutcomeCounts counts={listedCounts(job)} />
      </span>
    ),
  },
  { name: 'On', cell: (job) => <span className="mono clamp">{inert(job.selector)}</span> },
  { name: 'By', cell: (job) => inert(job.operator) },
  { name: 'Started', cell: (job) => <When ms={job.createdUnixMs} /> },
];

function Jobs({
  node = '',
  columns = JOB_COLUMNS,
}: {
  node?: string;
  columns?: Column<Job>[];
}): ReactNode {
  const [before, setBefore] = useParam('before');
  const [looks, setLooks] = useParam('looks');
  const request = {
    limit: PAGE,
    node,
    withoutLooks: !looks,
    beforeUnixMs: BigInt(/^\d{1,15}$/.test(before) ? before : 0),
  };
  const list = useStored(['jobs', node, before, looks], (signal) =>
    operator.listJobs(request, { signal }),
  );
  return (
    <>
      <Field label="Also list looks and views" type="check" value={looks} onChange={setLooks} />
      <Fetched query={list}>
        {({ jobs, warnings }) => (
          <>
            <Warnings warnings={warnings} />
            {jobs.length ? (
              <Table label="Jobs" rows={jobs} columns={columns} keyOf={(job) => job.id} />
            ) : (
              <Empty icon={HistoryIcon} title={before ? 'No older jobs' : 'No jobs yet'}>
                Commands and changes appear here as they start.
              </Empty>
            )}
            {(before || jobs.length === PAGE) && (
              <div className="buttons">
                {before && <Button onPress={() => setBefore('')}>Newest</Button>}
                {/* The next page starts with the last one's millisecond, which may have more jobs in it. */}
                {jobs.length === PAGE && (
                  <Button
                    onPress={() => setBefore(String((jobs.at(-1)?.createdUnixMs ?? 0n) + 1n))}
                  >
                    Older
                  </Button>
                )}
              </div>
            )}
          </>
        )}
      </Fetched>
    </>
  );
}

export function RecentJobs({ node }: { node: Node }): ReactNode {
  return <Jobs node={node.id} />;
}

export function History(): ReactNode {
  const [chosen, setChosen] = useState<string[]>([]);
  const cell = (job: Job): ReactNode => {
    const toggle = (): void =>
      setChosen(
        chosen.includes(job.id) ? chosen.filter((id) => id !== job.id) : [...chosen, job.id],
      );
    return (
      <div className="named">
        <input
          type="checkbox"
          aria-label={`Choose ${inert(job.summary)}`}
          className={isCommandOrChange(job) ? undefined : 'absent'}
          checked={chosen.includes(job.id)}
          onChange={toggle}
        />
        {titleOf(job)}
      </div>
    );
  };
  return (
    <Page
      title="History"
      about="Choose jobs for a report or a plan. Open a change to undo it, or to restore a file."
      actions={<WriteUps jobs={chosen} />}
    >
      <Jobs columns={JOB_COLUMNS.with(0, { name: 'What', kind: 'lead', cell })} />
      <CliEquivalent command="drover jobs" />
    </Page>
  );
}
