// What any chat is made of.

import { SendHorizontal } from 'lucide-react';
import type { KeyboardEvent, ReactNode } from 'react';
import { Form } from 'react-aria-components';

import { inert } from '../text/format';
import { Button } from './Button';
import { Field } from './Fields';
import { Markdown } from './Markdown';

/**
 * Shows what the person `by` has typed, as they typed it. Without `by`, it shows a model's answer.
 */
export function Prose({ text, by }: { text: string; by?: string }): ReactNode {
  if (!text.trim()) return null;
  return (
    <div className={`prose stack${by ? ' own' : ''}`}>
      <span className="unseen">{inert(by ?? 'The model')}: </span>
      {by ? <p>{inert(text)}</p> : <Markdown text={text} />}
    </div>
  );
}

interface Props {
  value: string;
  onChange(value: string): void;
  onSend(): void;
  isBusy: boolean;
  /** These are further buttons. */
  children?: ReactNode;
}

export function MessageBox({ value, onChange, onSend, isBusy, children }: Props): ReactNode {
  const isReady = !isBusy && value.trim() !== '';
  const send = (event: { preventDefault(): void }): void => {
    event.preventDefault();
    if (isReady) onSend();
  };
  const onKey = (event: KeyboardEvent): void => {
    if (event.key === 'Enter' && !event.shiftKey && !event.nativeEvent.isComposing) send(event);
  };
  return (
    <Form className="stack" onSubmit={send}>
      <div onKeyDownCapture={onKey}>
        <Field label="Message" type="prose" {...{ value, onChange }} />
      </div>
      <div className="buttons end">
        {children}
        <Button type="submit" variant="primary" icon={SendHorizontal} isDisabled={!isReady}>
          Send
        </Button>
      </div>
    </Form>
  );
}
