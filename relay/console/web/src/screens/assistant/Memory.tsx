import { NotebookPen, Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';

import { assistant } from '../../api/assistant';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { Action, quietly } from '../../ui/Action';
import { Cli } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import { useParam, useSettled } from '../../ui/hooks';
import { Section } from '../../ui/Page';
import { Empty, Fetched } from '../../ui/States';
import { Output } from '../../ui/Text';

export function Memory(): ReactNode {
  const [, navigate] = useLocation();
  const [typed, setTyped] = useParam('node');
  const [page] = useParam('page');
  const node = useSettled(typed.trim(), 250);
  const query = useStored(['memory', node, page], (signal) =>
    assistant.readMemory({ node, page }, { signal }),
  );
  const address = (page: string): string =>
    `/assistant/memory?${new URLSearchParams({ node, page })}`;
  const command = (page?: string, edit = true): string =>
    cli(['memory', ...(node ? [node] : [])], { page, edit });
  return (
    <>
      <div className="narrow">
        <Field
          label="Node"
          type="code"
          hint="Leave it empty for the fleet’s own memory."
          value={typed}
          onChange={setTyped}
        />
      </div>
      <Fetched query={query}>
        {({ text, pages, version, page: shown }) => (
          <Section
            title={`${shown}.md`}
            actions={
              <>
                <Action
                  label="New page"
                  icon={Plus}
                  title="Add a page"
                  fields={[
                    {
                      name: 'name',
                      label: 'Name',
                      hint: '1 to 40 of a-z 0-9 -',
                      type: 'code',
                      required: true,
                    },
                  ]}
                  confirm="Add"
                  command={({ name }) => command(name)}
                  run={({ name = '' }) =>
                    quietly(
                      assistant
                        .readMemory({ node, page: name })
                        .then(() => navigate(address(name))),
                    )
                  }
                />
                {!(node && shown === 'server') && (
                  <Action
                    label="Edit"
                    icon={NotebookPen}
                    look="primary"
                    title={`Edit ${shown}.md`}
                    about="Everybody’s assistant reads it. An empty page is removed."
                    fields={[
                      { name: 'text', label: 'Markdown', type: 'lines', initial: text },
                      { name: 'read', label: '', type: 'hidden', initial: version },
                    ]}
                    confirm="Save"
                    command={() => command(page)}
                    run={({ text, read }) =>
                      quietly(assistant.writeMemory({ node, page, text, version: read }))
                    }
                  />
                )}
              </>
            }
          >
            <nav className="row" aria-label="Pages">
              {pages.map((name) => (
                <Link
                  key={name}
                  href={address(name)}
                  aria-current={name === shown ? 'page' : undefined}
                >
                  {name}
                </Link>
              ))}
            </nav>
            {text ? (
              <Output text={text} />
            ) : (
              <Empty icon={NotebookPen} title="Nothing is written here yet">
                Every answer is given the index. The assistant reads other pages when it needs them.
              </Empty>
            )}
          </Section>
        )}
      </Fetched>
      <Cli command={command(page, false)} />
    </>
  );
}
