// A plan and its files. The relay reads them, with the same code as `drover apply`.

import { Paperclip, Trash2 } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { FileTrigger } from 'react-aria-components';

import { plans } from '../../api/client';
import { useDraft } from '../../api/drafts';
import { type JobRequest, objectOf } from '../../api/jobs';
import { cli } from '../../text/cli';
import { bytes, inert } from '../../text/format';
import { Button } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import { Failure } from '../../ui/States';
import type { Composer } from './composers';

const MAX_PLAN_BYTES = 32 << 20;
const EXAMPLE = 'nodes: web-*\nsteps:\n  - package: nginx\n  - service: nginx\n    action: start';

/**
 * A browser tells only a file's name, so where two have the same, the person gives the paths that
 * the plan uses.
 */
interface Attachment {
  path: string;
  file: File;
}

function Attachments({
  all,
  onChange,
}: {
  all: Attachment[];
  onChange(all: Attachment[]): void;
}): ReactNode {
  return all.map(({ path, file }, index) => (
    <div key={index} className="step-head">
      <Field
        label={`File ${index + 1}`}
        hint={`${inert(file.name)}, ${bytes(file.size)}. Its name, or its full path in the plan.`}
        type="code"
        required
        value={path}
        onChange={(path) => onChange(all.with(index, { path, file }))}
      />
      <Button
        variant="plain"
        icon={Trash2}
        aria-label={`Remove file ${index + 1}`}
        onPress={() => onChange(all.toSpliced(index, 1))}
      />
    </div>
  ));
}

async function textOf(file: File): Promise<string> {
  const content = await file.arrayBuffer();
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(content);
  } catch {
    throw new Error(`${file.name} is not UTF-8 text; save it as UTF-8`);
  }
}

async function contentsOf(attachments: Attachment[]): Promise<Record<string, Uint8Array>> {
  const contents = new Map<string, Uint8Array>();
  for (const { path, file } of attachments) {
    if (contents.has(path))
      throw new Error(
        `two of the files are called ${path}; give each its full path in the plan, or remove one`,
      );
    contents.set(path, new Uint8Array(await file.arrayBuffer()));
  }
  return Object.fromEntries(contents);
}

export function usePlan(selector: string): Composer {
  const [text, setText] = useDraft('plan text', '');
  const [name, setName] = useDraft('plan name', 'plan.yaml');
  const [attachments, setAttachments] = useDraft<Attachment[]>('plan files', []);
  const [error, setError] = useState<unknown>();
  const open = async (chosen: File[]): Promise<void> => {
    if (chosen.reduce((sum, file) => sum + file.size, 0) > MAX_PLAN_BYTES)
      throw new Error('a plan and its files may have 32 MiB in all; split it');
    const plan = text
      ? undefined
      : chosen.find((file) => chosen.length === 1 || /\.(ya?ml|json)$/i.test(file.name));
    if (plan) {
      setText(await textOf(plan));
      setName(plan.name);
    }
    const added = chosen.filter((file) => file !== plan).map((file) => ({ path: file.name, file }));
    setAttachments([...attachments, ...added]);
  };
  const request = async (): Promise<JobRequest> => {
    const files = await contentsOf(attachments);
    const plan = await plans.readPlan({ name, text: new TextEncoder().encode(text), files });
    if (!selector && !plan.selector) throw new Error('the plan has no `nodes`; name them above');
    return {
      selector: selector || plan.selector,
      operation: 'change',
      params: objectOf(plan.body?.params),
      pace: plan.pace,
    };
  };
  const fields = (
    <>
      <Field
        label="Plan"
        hint="YAML. A selector above takes the place of its own nodes."
        type="lines"
        placeholder={EXAMPLE}
        required
        value={text}
        onChange={setText}
      />
      <Attachments all={attachments} onChange={setAttachments} />
      <div className="row">
        <FileTrigger
          allowsMultiple
          onSelect={(chosen) =>
            void open([...(chosen ?? [])]).then(() => setError(undefined), setError)
          }
        >
          <Button icon={Paperclip}>
            {text ? 'Attach files that it names' : 'Open a plan and its files'}
          </Button>
        </FileTrigger>
      </div>
      <Failure error={error} />
    </>
  );
  const command = cli(['apply', ...(selector ? [selector] : []), name]);
  return { needs: 'CHANGE', verb: 'Preview', fields, command, request };
}
