// The four things that can be composed. Each gives its fields, and the job that they make.

import type { Class } from '@proto/access_pb';
import { Paperclip, Plus, Trash2 } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { FileTrigger } from 'react-aria-components';

import { plans } from '../../api/client';
import { objectOf, type Order, type Pace } from '../../api/jobs';
import { type Declared, useCatalogue } from '../../api/queries';
import { cli, commandOf } from '../../text/cli';
import { inert, millis } from '../../text/format';
import { Button } from '../../ui/Button';
import { Field, Fields, type FieldSpec, initialValues, type Values } from '../../ui/Fields';
import { paramsOf, specsOf } from '../../ui/params';
import { Failure, Fetched } from '../../ui/States';
import { lookFields, lookParams } from '../node/Looks';

export interface Composer {
  needs: keyof typeof Class;
  verb: string;
  fields: ReactNode;
  command: string;
  order(): Order | Promise<Order>;
}

const MAX_PLAN_BYTES = 32 << 20;

function paceFields(canary: string, batch: string): FieldSpec[] {
  return [
    { name: 'canary', label: 'Canary', hint: 'Nodes that go first', type: 'number', initial: canary },
    { name: 'batch', label: 'Batch', hint: 'A number, or a share such as 25%', type: 'code', initial: batch },
    { name: 'failures', label: 'Failures allowed', hint: 'Halt after more', type: 'number' },
  ];
}

function paceOf({ canary, batch = '', failures }: Values, isChange: boolean): Pace {
  const size = parseInt(batch) || 0;
  const isStaged = isChange || Boolean(Number(canary) || size);
  return {
    canary: Number(canary) || 0,
    [batch.includes('%') ? 'batchPercent' : 'batchNodes']: size,
    maxFailures: failures ? Number(failures) : isStaged ? 0 : undefined,
  };
}

/** A batch that cannot be read must not turn into no batches at all. */
function checked(order: Order, { canary = '', batch = '', failures = '' }: Values): Order {
  if (!/^([1-9]\d{0,8}|([1-9]\d?|100) ?%)?$/.test(batch.trim()))
    throw new Error('a batch is a number of nodes, or a share from 1% to 100%');
  if (![canary, failures].every((text) => /^\d{0,9}$/.test(text)))
    throw new Error('the canary and the failures are whole numbers');
  return order;
}

function More({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <details className="more-fields">
      <summary>{title}</summary>
      <div className="field-grid">{children}</div>
    </details>
  );
}

const COMMAND_OPTIONS: FieldSpec[] = [
  { name: 'user', label: 'As user', type: 'code' },
  { name: 'cwd', label: 'In folder', type: 'code' },
  { name: 'env', label: 'Variables, one to a line', type: 'lines', placeholder: 'PW={{secret:NAME}}' },
  { name: 'timeout', label: 'Time limit', options: ['1h', '30s', '5m', '1d'] },
  ...paceFields('', ''),
];

export function useCommand(selector: string): Composer {
  const [values, setValues] = useState(() => initialValues(COMMAND_OPTIONS));
  const { script = '', user, cwd, env = '', timeout = '1h' } = values;
  const variables = env.split('\n').filter((line) => line.trim() !== '');
  const params = {
    argv: [script],
    user: user || undefined,
    cwd: cwd || undefined,
    env: variables.length > 0 ? variables : undefined,
    timeout_ms: timeout === '1h' ? undefined : millis(timeout),
  };
  const order = { selector, operation: 'run', params, pace: paceOf(values, false) };
  const fields = (
    <>
      <Field
        label="Command"
        hint="A shell script. It runs at once, with no preview."
        type="lines"
        placeholder="systemctl is-active nginx"
        required
        value={script}
        onChange={(script) => setValues({ ...values, script })}
      />
      <More title="User, time limit and batches">
        <Fields specs={COMMAND_OPTIONS} values={values} onChange={setValues} />
      </More>
    </>
  );
  return { needs: 'COMMAND', verb: 'Run', fields, command: commandOf(order), order: () => checked(order, values) };
}

export function useLook(selector: string): Composer {
  const [values, setValues] = useState<Values>({ at: 'disks' });
  const order = { selector, operation: 'look', params: lookParams(values) };
  const fields = (
    <div className="field-grid">
      <Fields specs={lookFields(values.at)} values={values} onChange={setValues} />
    </div>
  );
  return { needs: 'LOOK', verb: 'Look', fields, command: commandOf(order), order: () => order };
}

interface StepProps {
  kinds: Declared[];
  number: number;
  values: Values;
  onChange(values?: Values): void;
  mayGo: boolean;
}

function Step({ kinds, number, values, onChange, mayGo }: StepProps): ReactNode {
  const kind = kinds.find((kind) => kind.name === values.step);
  const specs = kind ? specsOf(kind.params, ['base64']) : [];
  const isMain = (spec: FieldSpec, index: number): boolean =>
    index < 2 || Boolean(kind?.params.required.includes(spec.name));
  const rest = specs.filter((spec, index) => !isMain(spec, index));
  return (
    <fieldset className="step stack">
      <legend className="unseen">Step {number}</legend>
      <div className="step-head">
        <Field
          label={`Step ${number}`}
          hint={kind?.help}
          options={kinds.map((kind) => kind.name)}
          value={values.step ?? ''}
          onChange={(step) => onChange({ step, path: values.path ?? '' })}
        />
        {mayGo && <Button look="plain" icon={Trash2} aria-label={`Remove step ${number}`} onPress={() => onChange()} />}
      </div>
      <div className="field-grid">
        <Fields specs={specs.filter(isMain)} {...{ values, onChange }} />
      </div>
      {rest.length > 0 && (
        <More title="More of this step">
          <Fields specs={rest} {...{ values, onChange }} />
        </More>
      )}
    </fieldset>
  );
}

export function useChange(selector: string): Composer {
  const catalogue = useCatalogue();
  const pace = paceFields('1', '25%');
  const [steps, setSteps] = useState<Values[]>([{ step: 'service' }]);
  const [values, setValues] = useState(() => initialValues(pace));
  const none = { properties: {}, required: [] };
  const schema = catalogue.data?.operations.find((operation) => operation.name === 'change')?.params ?? none;
  const stepOf = (values: Values): unknown => ({
    step: values.step,
    ...paramsOf(catalogue.data?.steps.find((kind) => kind.name === values.step)?.params ?? none, values),
  });
  const order = {
    selector,
    operation: 'change',
    params: { steps: steps.map(stepOf), ...paramsOf(schema, values) },
    pace: paceOf(values, true),
  };
  const fields = (
    <Fetched query={catalogue}>
      {({ steps: kinds }) => (
        <>
          {steps.map((step, index) => (
            <Step
              key={index}
              kinds={kinds}
              number={index + 1}
              values={step}
              mayGo={steps.length > 1}
              onChange={(next) => setSteps(steps.toSpliced(index, 1, ...(next ? [next] : [])))}
            />
          ))}
          <div className="buttons">
            <Button icon={Plus} onPress={() => setSteps([...steps, { step: 'service' }])}>
              Add a step
            </Button>
          </div>
          <More title="Checks and undo">
            <Fields specs={specsOf(schema, ['steps', 'title'])} values={values} onChange={setValues} />
          </More>
          <More title="Batches">
            <Fields specs={pace} values={values} onChange={setValues} />
          </More>
        </>
      )}
    </Fetched>
  );
  return { needs: 'CHANGE', verb: 'Preview', fields, command: commandOf(order), order: () => checked(order, values) };
}

const EXAMPLE = 'nodes: web-*\nsteps:\n  - package: nginx\n  - service: nginx\n    action: start';

/** The relay reads the plan, with the same code as `drover apply`. */
export function usePlan(selector: string): Composer {
  const [text, setText] = useState('');
  const [name, setName] = useState('plan.yaml');
  const [files, setFiles] = useState<File[]>([]);
  const [error, setError] = useState<unknown>();
  const open = async (chosen: File[]): Promise<void> => {
    if (chosen.reduce((sum, file) => sum + file.size, 0) > MAX_PLAN_BYTES)
      throw new Error('a plan and its files may have 32 MiB in all; split it');
    const plan = text ? undefined : chosen.find((file) => chosen.length === 1 || /\.(ya?ml|json)$/i.test(file.name));
    if (plan) {
      const bytes = await plan.arrayBuffer();
      try {
        setText(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
      } catch {
        throw new Error(`${plan.name} is not UTF-8 text; save it as UTF-8`);
      }
      setName(plan.name);
    }
    setFiles([
      ...files.filter((file) => chosen.every(({ name }) => name !== file.name)),
      ...chosen.filter((file) => file !== plan),
    ]);
  };
  const order = async (): Promise<Order> => {
    const attached = await Promise.all(
      files.map(async (file) => [file.name, new Uint8Array(await file.arrayBuffer())] as const),
    );
    const plan = await plans.readPlan({
      name,
      text: new TextEncoder().encode(text),
      files: Object.fromEntries(attached),
    });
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
      <div className="row">
        <FileTrigger
          allowsMultiple
          onSelect={(chosen) => void open([...(chosen ?? [])]).then(() => setError(undefined), setError)}
        >
          <Button icon={Paperclip}>{text ? 'Attach files that it names' : 'Open a plan and its files'}</Button>
        </FileTrigger>
        <span className="soft">{inert(files.map((file) => file.name).join(', '))}</span>
      </div>
      <Failure error={error} />
    </>
  );
  return {
    needs: 'CHANGE',
    verb: 'Preview',
    fields,
    command: cli(['apply', ...(selector ? [selector] : []), name]),
    order,
  };
}
