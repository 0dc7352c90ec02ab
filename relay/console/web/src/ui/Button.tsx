import { Check, Copy, type LucideIcon } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Button as Pressable, type ButtonProps } from 'react-aria-components';

import { useSubmitOnce } from './press';

export type ButtonVariant = 'primary' | 'danger' | 'plain' | 'usual';

export interface Props extends Omit<ButtonProps, 'children' | 'className'> {
  variant?: ButtonVariant;
  icon?: LucideIcon;
  children?: ReactNode;
}

export function Button({ variant = 'usual', icon: Icon, children, ...props }: Props): ReactNode {
  return (
    <Pressable {...props} className={`button ${variant}${children ? '' : ' square'}`}>
      {Icon && <Icon aria-hidden />}
      {children}
    </Pressable>
  );
}

/** Asks for something anew, which may take a job. */
export function RetryButton({
  onRetry,
  isPending,
  ...props
}: Props & { onRetry(): unknown }): ReactNode {
  const retrying = useSubmitOnce(async () => void (await onRetry()));
  return (
    <Button
      {...props}
      isPending={isPending || retrying.isPending}
      onPress={() => retrying.trigger()}
    />
  );
}

/** Text to be pasted somewhere, such as a command. */
export function Copyable({ text, label }: { text: string; label: string }): ReactNode {
  const [copied, setCopied] = useState<string>();
  const copy = (): void => void navigator.clipboard.writeText(text).then(() => setCopied(text));
  return (
    <div className="copyable" role="group" aria-label={label}>
      <code tabIndex={text.length > 100 ? 0 : undefined}>{text}</code>
      <Button
        variant="plain"
        icon={copied === text ? Check : Copy}
        aria-label={copied === text ? 'Copied' : 'Copy'}
        onPress={copy}
      />
    </div>
  );
}

export function CliEquivalent({ command }: { command: string }): ReactNode {
  return (
    <div className="cli">
      <Copyable text={command} label="The same from a terminal" />
    </div>
  );
}
