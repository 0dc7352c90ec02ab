import { Class } from '@proto/access_pb';
import { Kind } from '@proto/common_pb';
import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { Form } from 'react-aria-components';
import { useLocation } from 'wouter';

import { start } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { count, heading } from '../../text/format';
import { className } from '../../text/outcomes';
import { Button, Cli } from '../../ui/Button';
import { useParam } from '../../ui/hooks';
import { Page, Tabs } from '../../ui/Page';
import { SelectorBox, useChosen } from '../../ui/SelectorBox';
import { Failure, Forbidden } from '../../ui/States';
import { type Composer, useChange, useCommand, useLook, usePlan } from './composers';

export function Run({ tab }: { tab?: string }): ReactNode {
  const me = useMe();
  const [, navigate] = useLocation();
  const [typed, setTyped] = useParam('on');
  const selector = typed.trim();
  const chosen = useChosen(typed, Kind.SERVER);
  // All four stay alive, so that a look at another tab loses nothing that was typed.
  const composers = {
    command: useCommand(selector),
    change: useChange(selector),
    plan: usePlan(selector),
    look: useLook(selector),
  };
  const current = (Object.keys(composers).find((name) => name === tab) ??
    (me.may('COMMAND') ? 'command' : 'look')) as keyof typeof composers;
  const composer = composers[current];
  const starting = useMutation({
    mutationFn: async ([, { order }]: [string, Composer]) => start(await order()),
    onSuccess: (id) => navigate(`/jobs/${id}`),
  });
  const search = typed && `?on=${encodeURIComponent(typed)}`;
  return (
    <Page title="Run" about="A command runs at once. A change or a plan is previewed, and waits for your approval.">
      <Tabs
        label="What to run"
        current={current}
        tabs={Object.keys(composers).map((name) => [heading(name), `/run/${name}${search}`])}
      />
      {me.may(composer.needs) ? (
        <Form
          className="card stack composer"
          onSubmit={(event) => {
            event.preventDefault();
            if (!starting.isPending) starting.mutate([current, composer]);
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
          {(selector || current === 'plan') && <Cli command={composer.command} />}
          {starting.variables?.[0] === current && <Failure error={starting.error} />}
          <div className="buttons">
            <Button type="submit" look="primary" isPending={starting.isPending}>
              {composer.verb}
              {chosen.nodes?.length ? ` on ${count(chosen.nodes.length, 'node')}` : ''}
            </Button>
          </div>
        </Form>
      ) : (
        <Forbidden>
          This needs the class <code>{className(Class[composer.needs])}</code>.
        </Forbidden>
      )}
    </Page>
  );
}
