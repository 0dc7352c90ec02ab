// A command, a look and a change, as they are composed. Each gives its fields, and the job that
// they make.

import type { PermissionClass } from '@proto/access_pb';
import { Plus, Trash2 } from 'lucide-react';
import { type ReactNode, useState } from 'react';

import { useDraft } from '../../api/drafts';
import {
  type JobRequest,
  type JobSnapshot,
  listOf,
  objectOf,
  type Pace,
  type Params,
  recordOf,
} from '../../api/jobs';
import { type CatalogueEntry, useCatalogue } from '../../api/queries';
import { commandOf, quote } from '../../text/cli';
import { lines, millis } from '../../text/format';
import { Button } from '../../ui/Button';
import { Field, Fields, type FieldSpec, initialValues, type Values } from '../../ui/Fields';
import { paramsOf, specsOf, valuesOf } from '../../ui/params';
import { Fetched } from '../../ui/States';
import { lookFields, lookParams } from '../node/Looks';

export interface Composer {
  needs: keyof typeof PermissionClass;
  verb: string;
  fields: ReactNode;
  command: string;
  request(): JobRequest | Promise<JobRequest>;
}

function paceFields(canary: string, batch: string): FieldSpec[] {
  return [
    {
      name: 'canary',
      label: 'Canary',
      hint: 'Nodes that go first',
      type: 'number',
      initial: canary,
    },
    {
      name: 'batch',
      label: 'Batch',
      hint: 'A number, or a share such as 25%',
      type: 'code',
      initial: batch,
    },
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
function withCheckedPace(
  request: JobRequest,
  { canary = '', batch = '', failures = '' }: Values,
): JobRequest {
  if (!/^([1-9]\d{0,8}|([1-9]\d?|100) ?%)?$/.test(batch.trim()))
    throw new Error('a batch is a number of nodes, or a share from 1% to 100%');
  if (![canary, failures].every((text) => /^\d{0,9}$/.test(text)))
    throw new Error('the canary and the failures are whole numbers');
  return request;
}

/** It starts open if a draft has filled any of it in, so that nothing applies unseen. */
function MoreFields({
  title,
  ...fields
}: { title: string } & Parameters<typeof Fields>[0]): ReactNode {
  const [isOpen] = useState(() =>
    Object.entries(initialValues(fields.specs)).some(
      ([name, usual]) => (fields.values[name] ?? usual) !== usual,
    ),
  );
  return (
    <details className="more-fields" open={isOpen}>
      <summary>{title}</summary>
      <div className="field-grid">
        <Fields {...fields} />
      </div>
    </details>
  );
}

/** Returns the parameters of the job that is repeated, if it is of this operation. */
function earlierParams(operation: string, earlier?: JobSnapshot): Params | undefined {
  return earlier?.job.body?.operation === operation ? objectOf(earlier.job.body.params) : undefined;
}

const TIME_LIMITS = ['1h', '30s', '5m', '1d'];

function commandOptions(timeout = '1h'): FieldSpec[] {
  return [
    { name: 'user', label: 'As user', type: 'code' },
    { name: 'cwd', label: 'In folder', type: 'code' },
    {
      name: 'env',
      label: 'Variables, one to a line',
      type: 'lines',
      placeholder: 'PW={{secret:NAME}}',
    },
    { name: 'timeout', label: 'Time limit', options: [...new Set([...TIME_LIMITS, timeout])] },
    ...paceFields('', ''),
    { name: 'keep_children', label: 'Spare what it leaves running', type: 'check' },
  ];
}

function commandValues({ argv, timeout_ms, ...rest }: Params): Values {
  const words = listOf(argv).map(String);
  const ms = Number(timeout_ms ?? millis('1h'));
  return {
    ...valuesOf(rest),
    // One word is a script, and several are a program with its arguments.
    script: words.length === 1 ? String(words[0]) : words.map(quote).join(' '),
    timeout: TIME_LIMITS.find((limit) => millis(limit) === ms) ?? `${Math.ceil(ms / 1000)}s`,
  };
}

export function useCommand(selector: string, from: string, earlier?: JobSnapshot): Composer {
  const initial = commandValues(earlierParams('run', earlier) ?? {});
  const [values, setValues] = useDraft(`run ${from} command`, initial);
  const { script = '', user, cwd, env, timeout = '1h', keep_children } = values;
  const variables = lines(env);
  const params = {
    argv: [script],
    user: user || undefined,
    cwd: cwd || undefined,
    env: variables.length > 0 ? variables : undefined,
    timeout_ms: timeout === '1h' ? undefined : millis(timeout),
    keep_children: Boolean(keep_children) || undefined,
  };
  const request = { selector, operation: 'run', params, pace: paceOf(values, false) };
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
      <MoreFields
        title="User, time limit and batches"
        specs={commandOptions(initial.timeout)}
        values={values}
        onChange={setValues}
      />
    </>
  );
  return {
    needs: 'COMMAND',
    verb: 'Run',
    fields,
    command: commandOf(request),
    request: () => withCheckedPace(request, values),
  };
}

export function useLook(selector: string): Composer {
  const [values, setValues] = useDraft<Values>('run look', { at: 'disks' });
  const request = { selector, operation: 'look', params: lookParams(values) };
  const fields = (
    <div className="field-grid">
      <Fields specs={lookFields(values.at)} values={values} onChange={setValues} />
    </div>
  );
  return {
    needs: 'LOOK',
    verb: 'Look',
    fields,
    command: commandOf(request),
    request: () => request,
  };
}

/**
 * A step keeps what was typed for each kind, since the way to one kind in a list leads through
 * others.
 */
interface StepDraft {
  kind: string;
  byKind: Record<string, Values>;
}

const NEW_STEP: StepDraft = { kind: 'service', byKind: {} };

interface StepProps {
  kinds: CatalogueEntry[];
  number: number;
  step: StepDraft;
  setStep(step?: StepDraft): void;
  canRemove: boolean;
}

function Step({ kinds, number, step, setStep, canRemove }: StepProps): ReactNode {
  const values = step.byKind[step.kind] ?? {};
  const onChange = (values: Values): void =>
    setStep({ ...step, byKind: { ...step.byKind, [step.kind]: values } });
  const choose = (kind: string): void => {
    const kept = { ...step.byKind[kind], ...(values.path && { path: values.path }) };
    setStep({ kind, byKind: { ...step.byKind, [kind]: kept } });
  };
  const kind = kinds.find((kind) => kind.name === step.kind);
  const specs = kind ? specsOf(kind.params, values.base64 ? [] : ['base64']) : [];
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
          value={step.kind}
          onChange={choose}
        />
        {canRemove && (
          <Button
            variant="plain"
            icon={Trash2}
            aria-label={`Remove step ${number}`}
            onPress={() => setStep()}
          />
        )}
      </div>
      <div className="field-grid">
        <Fields specs={specs.filter(isMain)} {...{ values, onChange }} />
      </div>
      {rest.length > 0 && (
        <MoreFields
          key={step.kind}
          title="More of this step"
          specs={rest}
          {...{ values, onChange }}
        />
      )}
    </fieldset>
  );
}

function paceValues({ canary, batchNodes, batchPercent, maxFailures }: Pace): Values {
  const batch = batchPercent ? `${batchPercent}%` : String(batchNodes || '');
  return { canary: String(canary), batch, failures: String(maxFailures || '') };
}

export function useChange(selector: string, from: string, earlier?: JobSnapshot): Composer {
  const catalogue = useCatalogue();
  const pace = paceFields('1', '25%');
  const { steps: earlierSteps, ...settings } = earlierParams('change', earlier) ?? {};
  const drafted = listOf(earlierSteps)
    .map(recordOf)
    .map(({ step, ...fields }) => ({
      kind: String(step),
      byKind: { [String(step)]: valuesOf(fields) },
    }));
  const [steps, setSteps] = useDraft(`run ${from} steps`, drafted.length ? drafted : [NEW_STEP]);
  const [values, setValues] = useDraft(`run ${from} change`, {
    ...(earlier?.rollout?.pace ? paceValues(earlier.rollout.pace) : initialValues(pace)),
    ...valuesOf(settings),
  });
  const none = { properties: {}, required: [] };
  const schema =
    catalogue.data?.operations.find((operation) => operation.name === 'change')?.params ?? none;
  const stepOf = ({ kind, byKind }: StepDraft): unknown => ({
    step: kind,
    ...paramsOf(
      catalogue.data?.steps.find(({ name }) => name === kind)?.params ?? none,
      byKind[kind] ?? {},
    ),
  });
  const request = {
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
              step={step}
              canRemove={steps.length > 1}
              setStep={(next) => setSteps(steps.toSpliced(index, 1, ...(next ? [next] : [])))}
            />
          ))}
          <div className="buttons">
            <Button icon={Plus} onPress={() => setSteps([...steps, NEW_STEP])}>
              Add a step
            </Button>
          </div>
          <MoreFields
            title="Checks and undo"
            specs={specsOf(schema, ['steps', 'title'])}
            values={values}
            onChange={setValues}
          />
          <MoreFields title="Batches" specs={pace} values={values} onChange={setValues} />
        </>
      )}
    </Fetched>
  );
  return {
    needs: 'CHANGE',
    verb: 'Preview',
    fields,
    command: commandOf(request),
    request: () => withCheckedPace(request, values),
  };
}
