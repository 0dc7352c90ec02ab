// Output, diffs and values, as nodes gave them.

import type { ReactNode } from 'react';

import { listOf, type Params, recordOf } from '../api/jobs';
import { cell, heading, inert } from '../text/format';
import { Facts } from './Page';
import { Table } from './Table';

export function Output({ text, label }: { text: string; label?: string }): ReactNode {
  if (!text) return null;
  return (
    <div className="output">
      {label && <span className="output-label">{label}</span>}
      <pre tabIndex={0}>{inert(text).replace(/\n$/, '')}</pre>
    </div>
  );
}

const LINE_KINDS: Record<string, string> = {
  '+': 'added',
  '-': 'removed',
  '@': 'place',
  '~': 'place',
};

/** `column` is where the marks are, for a diff within other text. */
export function Diff({ diff, column = 0 }: { diff: unknown; column?: number }): ReactNode {
  const text = inert(diff).replace(/\n$/, '');
  if (!text) return null;
  return (
    <pre className="diff" tabIndex={0}>
      {text.split('\n').map((line, index) => (
        <span
          key={index}
          className={line.slice(0, column).trim() ? undefined : LINE_KINDS[line.charAt(column)]}
        >
          {line}
          {'\n'}
        </span>
      ))}
    </pre>
  );
}

function Rows({ name, rows }: { name: string; rows: Params[] }): ReactNode {
  if (!rows.length) return <p className="soft">No {heading(name).toLowerCase()} found.</p>;
  if (name === 'logs')
    return (
      <Output
        text={rows
          .map((row) =>
            row.time
              ? `${inert(row.time)} ${inert(row.source)}: ${inert(row.message)}`
              : inert(row.message),
          )
          .join('\n')}
      />
    );
  const keys = [...new Set(rows.flatMap(Object.keys))].slice(0, 12);
  const show = (key: string, value: unknown): ReactNode =>
    key.endsWith('_percent') && typeof value === 'number' ? (
      <span className="gauge">
        <meter value={value} max={100} low={75} high={90} optimum={0} aria-label={heading(key)} />
        {cell(key, value)}
      </span>
    ) : (
      cell(key, value)
    );
  const nameOf = (key: string): string => heading(key) + (key.endsWith('_percent') ? ' %' : '');
  const columns = keys.map((key, index) => ({
    name: nameOf(key),
    cell: (row: Params) => show(key, row[key]),
    kind: index ? undefined : ('lead' as const),
  }));
  return <Table label={heading(name)} {...{ rows, columns }} keyOf={(_, index) => index} />;
}

/** Shows any operation's value, with its lists as tables and its other fields as facts. */
export function Value({ value }: { value: Params }): ReactNode {
  const { content, ...rest } = value;
  const isTable = (field: unknown): boolean =>
    Array.isArray(field) && field.every((item) => recordOf(item) === item);
  const fields = Object.entries(rest).filter(([key]) => key !== 'success');
  const facts = fields
    .filter(([, field]) => !isTable(field))
    .map(([key, field]): [string, string] => [heading(key), cell(key, field)]);
  return (
    <>
      {facts.length > 0 && <Facts facts={facts} />}
      {fields
        .filter(([, field]) => isTable(field))
        .map(([name, rows]) => (
          <Rows key={name} name={name} rows={listOf(rows) as Params[]} />
        ))}
      <Output text={inert(content)} />
    </>
  );
}
