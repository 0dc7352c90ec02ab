// What a screen shows when it has no data to show.

import type { UseQueryResult } from '@tanstack/react-query';
import { CircleAlert, LoaderCircle, Lock, type LucideIcon, SearchX, WifiOff } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';

import { DroverError } from '../api/errors';
import { inConsoleTerms } from '../text/advice';
import { inert } from '../text/format';
import type { Tone } from '../text/outcomes';
import { RetryButton } from './Button';

/** Shows a message of the relay's, which marks commands and names with backticks. */
export function RelayMessage({ text }: { text: string }): ReactNode {
  const parts = inConsoleTerms(inert(text)).split(/`([^`]*)`/);
  // A file's or a node's name keeps its small letter.
  const isName = /^\S*[\d._/-]\w|^\S+ could not/.test(text);
  return (
    <span className={`said${isName ? '' : ' sentence'}`}>
      {parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </span>
  );
}

export function Notice({ tone, children }: { tone: Tone; children: ReactNode }): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </div>
  );
}

function ErrorMessage({ failure }: { failure: DroverError }): ReactNode {
  return (
    <>
      <RelayMessage text={failure.message} />{' '}
      {failure.job && <Link href={`/jobs/${failure.job}`}>See the job</Link>}
    </>
  );
}

/**
 * Shows an error beside the action that has failed. `about` says which, where that is not plain.
 */
export function Failure({ error, about }: { error: unknown; about?: string }): ReactNode {
  return error ? (
    <Notice tone="bad">
      {about && `${about}: `}
      <ErrorMessage failure={DroverError.of(error)} />
    </Notice>
  ) : null;
}

export function Warnings({ warnings = [] }: { warnings?: string[] }): ReactNode {
  return warnings.map((warning) => (
    <Notice key={warning} tone="warn">
      <RelayMessage text={warning} />
    </Notice>
  ));
}

interface EmptyProps {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
  action?: ReactNode;
  role?: 'alert' | 'status';
}

export function Empty({ icon: Icon, title, children, action, role }: EmptyProps): ReactNode {
  return (
    <div className="empty" role={role}>
      <Icon aria-hidden />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {action}
    </div>
  );
}

export function Loading({ what = 'Loading' }: { what?: string }): ReactNode {
  return (
    <div className="loading" role="status">
      <LoaderCircle aria-hidden /> {what}…
    </div>
  );
}

export function Forbidden({ children }: { children: ReactNode }): ReactNode {
  return (
    <Empty icon={Lock} title="Your roles do not allow this" role="alert">
      {children}
    </Empty>
  );
}

/** Shows an error in place of what could not be fetched. */
export function Failed({ error, retry }: { error: unknown; retry?: () => unknown }): ReactNode {
  const failure = DroverError.of(error);
  if (failure.code === 'not_allowed')
    return (
      <Forbidden>
        <ErrorMessage failure={failure} />
      </Forbidden>
    );
  const known: Record<string, [LucideIcon, string]> = {
    no_match: [SearchX, 'Not found'],
    unreachable: [WifiOff, 'No answer from the relay'],
  };
  const [icon, title] = known[failure.code] ?? [CircleAlert, 'That did not work'];
  return (
    <Empty
      {...{ icon, title }}
      role="alert"
      action={retry && <RetryButton onRetry={retry}>Try again</RetryButton>}
    >
      <ErrorMessage failure={failure} />
    </Empty>
  );
}

/** What was fetched stays on the screen through a break, and goes when the right to it does. */
export function usable<T>({ data, error }: UseQueryResult<T>): T | undefined {
  return !error || DroverError.of(error).isTransient ? data : undefined;
}

export function Fetched<T>({
  query,
  what,
  children,
}: {
  query: UseQueryResult<T>;
  what?: string;
  children(data: T): ReactNode;
}): ReactNode {
  const data = usable(query);
  const { error, refetch } = query;
  if (data !== undefined) return children(data);
  return error ? <Failed error={error} retry={refetch} /> : <Loading what={what} />;
}
