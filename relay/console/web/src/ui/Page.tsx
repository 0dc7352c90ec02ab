import { type ReactNode, useEffect } from 'react';
import { Link } from 'wouter';

import { formatDuration, inert } from '../text/format';
import type { Tone } from '../text/outcomes';
import { useNow } from './hooks';

interface Props {
  title: string;
  /** The badge goes beside the title, and `about` goes under it. */
  badge?: ReactNode;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, badge, about, actions, children }: Props): ReactNode {
  useEffect(() => {
    document.title = `${inert(title).slice(0, 80)} · Drover`;
  }, [title]);
  return (
    <>
      <div className="page-head">
        <div className="page-title">
          <div className="row">
            <h1>{inert(title)}</h1>
            {badge}
          </div>
          {about && <p className="soft">{about}</p>}
        </div>
        {actions && <div className="buttons">{actions}</div>}
      </div>
      <div className="stack roomy">{children}</div>
    </>
  );
}

export function Section({
  title,
  actions,
  children,
}: {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <section className="stack">
      <div className="section-head">
        <h2>{title}</h2>
        {actions && <div className="buttons">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** Each is a link, since each has an address. */
export function Tabs({
  label,
  tabs,
  current,
}: {
  label: string;
  tabs: [name: string, href: string][];
  current: string;
}): ReactNode {
  return (
    <nav className="tabs" aria-label={label}>
      {tabs.map(([name, href]) => (
        <Link
          key={name}
          href={href}
          aria-current={name.toLowerCase() === current ? 'page' : undefined}
        >
          {name}
        </Link>
      ))}
    </nav>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone}`}>{children}</span>;
}

/** Shows a time such as `3m ago` or `in 2h`. */
export function When({ ms }: { ms: bigint | number }): ReactNode {
  const date = new Date(Number(ms));
  const ahead = Number(ms) - useNow();
  const text =
    Math.abs(ahead) < 10_000
      ? 'just now'
      : ahead > 0
        ? `in ${formatDuration(ahead)}`
        : `${formatDuration(-ahead)} ago`;
  return (
    <time dateTime={date.toJSON() ?? undefined} title={date.toLocaleString()}>
      {text}
    </time>
  );
}

/** Facts without a value are left out. */
export function Facts({ facts }: { facts: [name: string, value: ReactNode][] }): ReactNode {
  return (
    <dl className="facts">
      {facts
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
