import { type LucideIcon, X } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Dialog, DialogTrigger, Form, Heading, Modal, ModalOverlay } from 'react-aria-components';

import { draftOf, keepDraft } from '../api/drafts';
import type { Sender } from '../api/jobs';
import { refresh } from '../api/queries';
import { Button, Cli, type Look } from './Button';
import { Fields, type FieldSpec, initialValues, type Values } from './Fields';
import { usePress } from './press';
import { Failure } from './States';

export interface Deed {
  title: string;
  /** What it will do. */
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

/** For a deed that has nothing to show afterwards. */
export async function quietly(work: Promise<unknown>): Promise<undefined> {
  await work;
  return undefined;
}

function fieldsOf({ fields = [] }: Deed, values: Values): FieldSpec[] {
  return typeof fields === 'function' ? fields(values) : fields;
}

function isKept({ type, required, isConsent }: FieldSpec): boolean {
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
function useDialogValues(deed: Deed): DialogValues {
  const [key] = useState(
    () => `dialog ${location.pathname}?${new URLSearchParams(location.search)} ${deed.title}`,
  );
  const specs = fieldsOf(deed, {});
  const fresh = initialValues(specs);
  const [{ values, isResumed }, setState] = useState(() => {
    const draft = draftOf<Values>(key);
    const isResumed =
      draft !== undefined &&
      specs.some((it) => isTypedInto(it) && draft[it.name] !== fresh[it.name]);
    return { values: isResumed ? { ...fresh, ...draft } : fresh, isResumed };
  });
  return {
    values,
    isResumed,
    change(values) {
      setState({ values, isResumed });
      const kept = fieldsOf(deed, values).filter(isKept);
      keepDraft(key, Object.fromEntries(kept.map(({ name }) => [name, values[name] ?? ''])));
    },
    discard() {
      setState({ values: fresh, isResumed: false });
      keepDraft(key);
    },
  };
}

function DeedForm({ deed, close }: { deed: Deed; close(): void }): ReactNode {
  const { title, confirm, isDanger, keepsDraft, command, run } = deed;
  const { values, isResumed, change, discard } = useDialogValues(deed);
  const about = typeof deed.about === 'function' ? deed.about(values) : deed.about;
  const doing = usePress(async (sender, values: Values) => {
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
        <Button look="plain" icon={X} aria-label="Close" onPress={close} />
      </div>
      {doing.data ? (
        <div className="stack">
          {doing.data}
          <div className="buttons end">
            <Button look="primary" autoFocus onPress={close}>
              Done
            </Button>
          </div>
        </div>
      ) : (
        <Form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            doing.press(values);
          }}
        >
          {about && <div className="soft">{about}</div>}
          {isResumed && (
            <div className="notice quiet section-head" role="status">
              This is what you typed earlier.
              <Button onPress={discard}>Start again</Button>
            </div>
          )}
          <Fields specs={fieldsOf(deed, values)} values={values} onChange={change} autoFocus />
          <Cli command={command(values)} />
          <Failure error={doing.error} />
          <div className="buttons end">
            <Button onPress={cancel}>Cancel</Button>
            <Button
              type="submit"
              look={isDanger ? 'danger' : 'primary'}
              isPending={doing.isPending}
            >
              {confirm}
            </Button>
          </div>
        </Form>
      )}
    </>
  );
}

interface Props extends Deed {
  /** Without one the button has only its icon, and is named by the title. */
  label?: string;
  icon?: LucideIcon;
  look?: Look;
  isDisabled?: boolean;
}

/** A button that asks first, and shows the command that would do the same. */
export function Action({ label, icon, look, isDisabled, ...deed }: Props): ReactNode {
  return (
    <DialogTrigger>
      <Button
        {...{ icon, isDisabled }}
        look={look ?? (label ? 'usual' : 'plain')}
        aria-label={label ? undefined : deed.title}
      >
        {label}
      </Button>
      <ModalOverlay className="overlay">
        <Modal className="modal">
          <Dialog className="dialog">
            {({ close }) => <DeedForm deed={deed} close={close} />}
          </Dialog>
        </Modal>
      </ModalOverlay>
    </DialogTrigger>
  );
}
