import { type LucideIcon, X } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Dialog, DialogTrigger, Form, Heading, Modal, ModalOverlay } from 'react-aria-components';

import { draftOf, saveDraft } from '../api/drafts';
import type { Sender } from '../api/jobs';
import { refresh } from '../api/queries';
import { Button, type ButtonVariant, CliEquivalent } from './Button';
import { Fields, type FieldSpec, initialValues, type Values } from './Fields';
import { useSubmitOnce } from './press';
import { Failure } from './States';

export interface ActionSpec {
  title: string;
  /** This says what it will do. */
  about?: ReactNode | ((values: Values) => ReactNode);
  fields?: FieldSpec[] | ((values: Values) => FieldSpec[]);
  confirm: string;
  isDanger?: boolean;
  /** It only leads to a preview, from which the person may come back to what they typed. */
  keepsDraft?: boolean;
  command(values: Values): string;
  /** What it returns is shown in place of the form. */
  run(values: Values, sender: Sender): Promise<ReactNode | undefined>;
}

/** Wraps the work of an action that has nothing to show afterwards. */
export async function showNothing(work: Promise<unknown>): Promise<undefined> {
  await work;
  return undefined;
}

function fieldsOf({ fields = [] }: ActionSpec, values: Values): FieldSpec[] {
  return typeof fields === 'function' ? fields(values) : fields;
}

function isSavedInDraft({ type, required, isConsent }: FieldSpec): boolean {
  return type !== 'password' && type !== 'otp' && !isConsent && !(type === 'check' && required);
}

function isTypedInto({ type = 'text', options }: FieldSpec): boolean {
  return type === 'checks' || (!options && ['text', 'code', 'lines', 'prose'].includes(type));
}

interface DialogValues {
  values: Values;
  /** They are what was typed when the dialog was last open. */
  isResumed: boolean;
  change(values: Values): void;
  discard(): void;
}

/**
 * What is typed into a dialog is there again when it is next opened, unless it has been discarded.
 */
function useDialogValues(action: ActionSpec): DialogValues {
  const [key] = useState(
    () => `dialog ${location.pathname}?${new URLSearchParams(location.search)} ${action.title}`,
  );
  const specs = fieldsOf(action, {});
  const fresh = initialValues(specs);
  const [{ values, isResumed }, setState] = useState(() => {
    const draft = draftOf<Values>(key);
    const isResumed =
      draft !== undefined &&
      specs.some((spec) => isTypedInto(spec) && draft[spec.name] !== fresh[spec.name]);
    return { values: isResumed ? { ...fresh, ...draft } : fresh, isResumed };
  });
  return {
    values,
    isResumed,
    change(values) {
      setState({ values, isResumed });
      const saved = fieldsOf(action, values).filter(isSavedInDraft);
      saveDraft(key, Object.fromEntries(saved.map(({ name }) => [name, values[name] ?? ''])));
    },
    discard() {
      setState({ values: fresh, isResumed: false });
      saveDraft(key);
    },
  };
}

function ActionForm({ action, close }: { action: ActionSpec; close(): void }): ReactNode {
  const { title, confirm, isDanger, keepsDraft, command, run } = action;
  const { values, isResumed, change, discard } = useDialogValues(action);
  const about = typeof action.about === 'function' ? action.about(values) : action.about;
  const submission = useSubmitOnce(async (sender, values: Values) => {
    const shown = await run(values, sender);
    void refresh();
    if (!keepsDraft) discard();
    if (!shown) close();
    return shown;
  });
  const cancel = (): void => {
    discard();
    close();
  };
  return (
    <>
      <div className="dialog-head">
        <Heading slot="title">{title}</Heading>
        <Button variant="plain" icon={X} aria-label="Close" onPress={close} />
      </div>
      {submission.data ? (
        <div className="stack">
          {submission.data}
          <div className="buttons end">
            <Button variant="primary" autoFocus onPress={close}>
              Done
            </Button>
          </div>
        </div>
      ) : (
        <Form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            submission.trigger(values);
          }}
        >
          {about && <div className="soft">{about}</div>}
          {isResumed && (
            <div className="notice quiet section-head" role="status">
              This is what you typed earlier.
              <Button onPress={discard}>Start again</Button>
            </div>
          )}
          <Fields specs={fieldsOf(action, values)} values={values} onChange={change} autoFocus />
          <CliEquivalent command={command(values)} />
          <Failure error={submission.error} />
          <div className="buttons end">
            <Button onPress={cancel}>Cancel</Button>
            <Button
              type="submit"
              variant={isDanger ? 'danger' : 'primary'}
              isPending={submission.isPending}
            >
              {confirm}
            </Button>
          </div>
        </Form>
      )}
    </>
  );
}

interface Props extends ActionSpec {
  /** Without one the button has only its icon, and is named by the title. */
  label?: string;
  icon?: LucideIcon;
  variant?: ButtonVariant;
  isDisabled?: boolean;
}

/** A button that asks first, and shows the command that would do the same. */
export function Action({ label, icon, variant, isDisabled, ...action }: Props): ReactNode {
  return (
    <DialogTrigger>
      <Button
        {...{ icon, isDisabled }}
        variant={variant ?? (label ? 'usual' : 'plain')}
        aria-label={label ? undefined : action.title}
      >
        {label}
      </Button>
      <ModalOverlay className="overlay">
        <Modal className="modal">
          <Dialog className="dialog">
            {({ close }) => <ActionForm action={action} close={close} />}
          </Dialog>
        </Modal>
      </ModalOverlay>
    </DialogTrigger>
  );
}
