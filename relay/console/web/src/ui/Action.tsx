import { useMutation } from '@tanstack/react-query';
import { type LucideIcon, X } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Dialog, DialogTrigger, Form, Heading, Modal, ModalOverlay } from 'react-aria-components';

import { refresh } from '../api/queries';
import { Button, Cli, type Look } from './Button';
import { Fields, type FieldSpec, initialValues, type Values } from './Fields';
import { Failure } from './States';

export interface Deed {
  title: string;
  /** What it will do. */
  about?: ReactNode;
  fields?: FieldSpec[];
  confirm: string;
  isDanger?: boolean;
  command(values: Values): string;
  /** What it returns is shown in place of the form. */
  run(values: Values): Promise<ReactNode | undefined>;
}

/** For a deed that has nothing to show afterwards. */
export async function quietly(work: Promise<unknown>): Promise<undefined> {
  await work;
  return undefined;
}

function DeedForm({ deed, close }: { deed: Deed; close(): void }): ReactNode {
  const { title, about, fields = [], confirm, isDanger, command, run } = deed;
  const [values, setValues] = useState(() => initialValues(fields));
  const doing = useMutation({
    mutationFn: run,
    gcTime: 0,
    onSuccess(shown) {
      void refresh();
      if (!shown) close();
    },
  });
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
            if (!doing.isPending) doing.mutate(values);
          }}
        >
          {about && <p className="soft">{about}</p>}
          <Fields specs={fields} values={values} onChange={setValues} autoFocus />
          <Cli command={command(values)} />
          <Failure error={doing.error} />
          <div className="buttons end">
            <Button onPress={close}>Cancel</Button>
            <Button type="submit" look={isDanger ? 'danger' : 'primary'} isPending={doing.isPending}>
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
          <Dialog className="dialog">{({ close }) => <DeedForm deed={deed} close={close} />}</Dialog>
        </Modal>
      </ModalOverlay>
    </DialogTrigger>
  );
}
