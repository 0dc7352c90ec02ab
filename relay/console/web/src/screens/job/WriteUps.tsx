import type { Job } from '@proto/operator_pb';
import { Download, FileCode, FileText } from 'lucide-react';
import type { ReactNode } from 'react';

import { plans } from '../../api/client';
import type { Sender } from '../../api/jobs';
import { cli } from '../../text/cli';
import { count } from '../../text/format';
import { Action } from '../../ui/Action';
import { Button } from '../../ui/Button';
import { save } from '../../ui/hooks';
import { Warnings } from '../../ui/States';
import { Output } from '../../ui/Text';

/** Says whether the job is a command, or a change that was more than a preview. */
export function isCommandOrChange(job: Job): boolean {
  return job.rollout ? !job.rollout.consent?.dryRun : job.summary.split(' ')[0] === 'run';
}

function showDocument(
  name: string,
  { text, warnings }: { text: string; warnings: string[] },
): ReactNode {
  return (
    <>
      <Warnings warnings={warnings} />
      <Output text={text} />
      <div className="buttons">
        <Button icon={Download} onPress={() => save(name, text)}>
          Download {name}
        </Button>
      </div>
    </>
  );
}

async function report(sender: Sender, jobs: string[], asksNodes: boolean): Promise<ReactNode> {
  const history = await plans.report({ jobs });
  if (!asksNodes) return showDocument('report.md', history);
  const { selector } = history;
  const [drift, ports] = await Promise.all([
    sender.carryOut({ selector, operation: 'drift', params: {} }),
    sender.carryOut({ selector, operation: 'look', params: { at: 'ports' } }),
  ]);
  return showDocument(
    'report.md',
    await plans.report({ jobs, driftJob: drift.id, portsJob: ports.id }),
  );
}

export function WriteUps({ jobs }: { jobs: string[] }): ReactNode {
  const isDisabled = jobs.length === 0;
  const which = count(jobs.length, 'job');
  return (
    <>
      <Action
        label="Report"
        icon={FileText}
        isDisabled={isDisabled}
        title={`Report on ${which}`}
        about="Markdown, with the diffs, who approved, and what is unfinished."
        fields={[
          {
            name: 'now',
            label: 'Also ask the nodes for their drift and their ports',
            type: 'check',
            initial: 'true',
          },
        ]}
        confirm="Write it"
        command={({ now }) => cli(['report', ...jobs], { historyOnly: !now })}
        run={({ now }, sender) => report(sender, jobs, Boolean(now))}
      />
      <Action
        label="Export"
        icon={FileCode}
        isDisabled={isDisabled}
        title={`Export ${which}`}
        about="What succeeded becomes one plan. Read it before you apply it."
        confirm="Make the plan"
        command={() => cli(['export', ...jobs])}
        run={async () => showDocument('plan.yaml', await plans.export({ jobs }))}
      />
    </>
  );
}
