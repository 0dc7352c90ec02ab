import { PermissionClass } from '@proto/access_pb';
import { Kind } from '@proto/common_pb';
import type { ReactNode } from 'react';
import { Form } from 'react-aria-components';
import { useLocation } from 'wouter';

import { type JobSnapshot, listOf, objectOf, recordOf, useJobSnapshot } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { count, heading } from '../../text/format';
import { className } from '../../text/outcomes';
import { Button, CliEquivalent } from '../../ui/Button';
import { useParam, useRememberedParam } from '../../ui/hooks';
import { Page, Tabs } from '../../ui/Page';
import { useSubmitOnce } from '../../ui/press';
import { SelectorBox, useMatchedNodes } from '../../ui/SelectorBox';
import { Failure, Fetched, Forbidden, Notice } from '../../ui/States';
import { useChange, useCommand, useLook } from './composers';
import { usePlan } from './plan';

/**
 * Says why a form that was filled in from this job would not do the same again, if it would not.
 */
function whyNotRepeatable({ job }: JobSnapshot): string | undefined {
  // The relay has masked such a job's text.
  if (job.holdsSecret) return 'A secret’s value was typed into that job';
  const params = objectOf(job.body?.params);
  if (params.script !== undefined) return 'That job ran a script file';
  if (params.raw) return 'That job read its input from a terminal or a pipe';
  const variables = [params, ...listOf(params.steps).map(recordOf)].flatMap(({ env }) =>
    listOf(env),
  );
  return variables.some((pair) => /[\r\n]/.test(String(pair)))
    ? 'That job has a variable of several lines'
    : undefined;
}

function Composers({ tab, earlier }: { tab?: string; earlier?: JobSnapshot }): ReactNode {
  const me = useMe();
  const [, navigate] = useLocation();
  // Repeating a job has drafts of its own, so that it takes the place of nothing that was typed.
  const from = earlier?.job.id ?? '';
  const [typed, setTyped] = useRememberedParam('on', `run ${from} on`);
  const notRepeatable = earlier && whyNotRepeatable(earlier);
  const template = notRepeatable ? undefined : earlier;
  const selector = typed.trim();
  const chosen = useMatchedNodes(typed, Kind.SERVER);
  const composers = {
    command: useCommand(selector, from, template),
    change: useChange(selector, from, template),
    plan: usePlan(selector),
    look: useLook(selector),
  };
  const current = (Object.keys(composers).find((name) => name === tab) ??
    (me.may('COMMAND') ? 'command' : 'look')) as keyof typeof composers;
  const composer = composers[current];
  const starting = useSubmitOnce(async (sender, name: keyof typeof composers) =>
    navigate(`/jobs/${await sender.start(await composers[name].request())}`),
  );
  const search = new URLSearchParams(
    Object.entries({ on: typed, from }).filter(([, value]) => value),
  );
  return (
    <>
      {notRepeatable && <Notice tone="warn">{notRepeatable}, so it is not filled in.</Notice>}
      <Tabs
        label="What to run"
        current={current}
        tabs={Object.keys(composers).map((name) => [
          heading(name),
          `/run/${name}${search.size ? `?${search}` : ''}`,
        ])}
      />
      {me.may(composer.needs) ? (
        <Form
          className="card stack composer"
          onSubmit={(event) => {
            event.preventDefault();
            starting.trigger(current);
          }}
        >
          <SelectorBox
            label="Servers"
            value={typed}
            onChange={setTyped}
            chosen={chosen}
            required={current !== 'plan'}
          />
          <div className="stack" key={current}>
            {composer.fields}
          </div>
          {(selector || current === 'plan') && <CliEquivalent command={composer.command} />}
          {starting.argument === current && <Failure error={starting.error} />}
          <div className="buttons">
            <Button type="submit" variant="primary" isPending={starting.isPending}>
              {composer.verb}
              {chosen.nodes?.length ? ` on ${count(chosen.nodes.length, 'node')}` : ''}
            </Button>
          </div>
        </Form>
      ) : (
        <Forbidden>
          This needs the class <code>{className(PermissionClass[composer.needs])}</code>.
        </Forbidden>
      )}
    </>
  );
}

/** With `from` in the address, the form starts as that job was. */
export function Run({ tab }: { tab?: string }): ReactNode {
  const [from] = useParam('from');
  return (
    <Page
      title="Run"
      about="A command runs at once. A change or a plan is previewed, and waits for your approval."
    >
      {from ? <Repeating {...{ tab, from }} /> : <Composers tab={tab} />}
    </Page>
  );
}

function Repeating({ tab, from }: { tab?: string; from: string }): ReactNode {
  return (
    <Fetched query={useJobSnapshot(from)}>
      {(snapshot) => <Composers tab={tab} earlier={snapshot} />}
    </Fetched>
  );
}
