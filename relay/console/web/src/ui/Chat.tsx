// What any chat is made of.

import { SendHorizontal } from 'lucide-react';
import type { KeyboardEvent, ReactNode } from 'react';
import { Form } from 'react-aria-components';

import { inert } from '../text/format';
import { Button } from './Button';
import { Field } from './Fields';

function marked(text: string): ReactNode {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith('`') ? (
      <code key={index}>{part.slice(1, -1)}</code>
    ) : (
      <strong key={index}>{part.slice(2, -2)}</strong>
    );
  });
}

/** Code and bold, but never a link or an image, by which a model could send what it has read elsewhere. */
export function Prose({ text, by }: { text: string; by?: string }): ReactNode {
  if (!text.trim()) return null;
  const parts = inert(text)
    .split(/^```.*$/m)
    .map((part) => part.replace(/^\n+|\n+$/g, ''));
  return (
    <div className={`prose stack${by ? ' own' : ''}`}>
      <span className="unseen">{inert(by ?? 'The model')}: </span>
      {parts.map(
        (part, index) => part && (index % 2 ? <pre key={index}>{part}</pre> : <p key={index}>{marked(part)}</p>),
      )}
    </div>
  );
}

interface Props {
  value: string;
  onChange(value: string): void;
  onSend(): void;
  isBusy: boolean;
  /** Further buttons. */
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
        <Button type="submit" look="primary" icon={SendHorizontal} isDisabled={!isReady}>
          Send
        </Button>
      </div>
    </Form>
  );
}
