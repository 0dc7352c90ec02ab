import { ShieldCheck } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';

import { useQuestions } from '../../api/assistant';
import { usePending } from '../../api/queries';
import { count, inert } from '../../text/format';
import { CliEquivalent } from '../../ui/Button';
import { Badge, Page, When } from '../../ui/Page';
import { Empty, Fetched } from '../../ui/States';
import { isBeyondRoles } from './controls';
import { StageBadge } from './OutcomeCounts';

export function Approvals(): ReactNode {
  const questions = useQuestions();
  return (
    <Page
      title="Approvals"
      about="Previews that await a yes, jobs that need a second person, and what models propose."
    >
      <Fetched query={usePending()}>
        {(jobs) =>
          jobs.length + questions.length === 0 ? (
            <Empty icon={ShieldCheck} title="Nothing is waiting">
              What needs your approval appears here at once.
            </Empty>
          ) : (
            <ul className="stack">
              {questions.map(({ id, waiting, selector }) => (
                <li key={id} className="card waiting">
                  <div className="stack">
                    <strong className="mono clamp">{inert(waiting)}</strong>
                    <span className="soft">
                      Your assistant asks for it on{' '}
                      <span className="mono">{inert(selector).slice(0, 200)}</span>
                    </span>
                  </div>
                  <Link
                    className="button primary"
                    href={`/assistant/${id}`}
                    aria-label={`Review ${inert(waiting)}`}
                  >
                    Review
                  </Link>
                </li>
              ))}
              {jobs.map((job) => (
                <li key={job.id} className="card waiting">
                  <div className="stack">
                    <strong className="mono clamp">{inert(job.summary)}</strong>
                    <span className="soft">
                      {inert(job.operator)} asks for it on{' '}
                      <span className="mono">{inert(job.selector).slice(0, 200)}</span> (
                      {count(job.nodes, 'node')}), <When ms={job.createdUnixMs} />
                    </span>
                    <span className="row tight">
                      <StageBadge job={job} />
                      {job.rollout?.protected && <Badge tone="bad">protected</Badge>}
                      {isBeyondRoles(job) && <Badge tone="quiet">beyond your roles</Badge>}
                    </span>
                  </div>
                  <Link
                    className="button primary"
                    href={`/jobs/${job.id}`}
                    aria-label={`Review ${inert(job.summary)}`}
                  >
                    Review
                  </Link>
                </li>
              ))}
            </ul>
          )
        }
      </Fetched>
      <CliEquivalent command="drover approvals" />
    </Page>
  );
}
