import { NotebookPen, Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';

import { assistant } from '../../api/assistant';
import { useStored } from '../../api/queries';
import { cli } from '../../text/cli';
import { Action, showNothing } from '../../ui/Action';
import { CliEquivalent } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import { useDebounced, useParam } from '../../ui/hooks';
import { Section } from '../../ui/Page';
import { Empty, Fetched } from '../../ui/States';
import { Output } from '../../ui/Text';

function addressOf(node: string, page: string): string {
  return `/assistant/memory?${new URLSearchParams({ node, page })}`;
}

function memoryCommand(node: string, page?: string, edit = true): string {
  return cli(['memory', ...(node ? [node] : [])], { page, edit });
}

/** A page is stored only once it has text, so this just checks the name and opens it. */
function NewPage({ node }: { node: string }): ReactNode {
  const [, navigate] = useLocation();
  return (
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
      command={({ name }) => memoryCommand(node, name)}
      run={({ name = '' }) =>
        showNothing(
          assistant.readMemory({ node, page: name }).then(() => navigate(addressOf(node, name))),
        )
      }
    />
  );
}

interface EditProps {
  node: string;
  /** This is the name in the address, which is empty for the index. */
  page: string;
  /** This is the name as the relay gives it. */
  shown: string;
  text: string;
  version: string;
}

function EditPage({ node, page, shown, text, version }: EditProps): ReactNode {
  return (
    <Action
      label="Edit"
      icon={NotebookPen}
      variant="primary"
      title={`Edit ${shown}.md`}
      about="Everybody’s assistant reads it. An empty page is removed."
      fields={[
        { name: 'text', label: 'Markdown', type: 'lines', initial: text },
        { name: 'read', label: '', type: 'hidden', initial: version },
      ]}
      confirm="Save"
      command={() => memoryCommand(node, page)}
      run={({ text, read }) =>
        showNothing(assistant.writeMemory({ node, page, text, version: read }))
      }
    />
  );
}

export function Memory(): ReactNode {
  const [typed, setTyped] = useParam('node');
  const [page] = useParam('page');
  const node = useDebounced(typed.trim(), 250);
  const query = useStored(['memory', node, page], (signal) =>
    assistant.readMemory({ node, page }, { signal }),
  );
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
                <NewPage node={node} />
                {!(node && shown === 'server') && (
                  <EditPage {...{ node, page, shown, text, version }} />
                )}
              </>
            }
          >
            <nav className="row" aria-label="Pages">
              {pages.map((name) => (
                <Link
                  key={name}
                  href={addressOf(node, name)}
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
      <CliEquivalent command={memoryCommand(node, page, false)} />
    </>
  );
}
