import { type ReactNode, useState } from 'react';

import { Button } from './Button';

export interface Column<T> {
  name: string;
  cell(row: T): ReactNode;
  /**
   * On a phone a row is a card. `lead` is its title, `aside` goes beside that, and `wide` is left
   * out.
   */
  kind?: 'lead' | 'aside' | 'wide' | 'actions';
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  keyOf(row: T, index: number): string | number;
  pageSize?: number;
}

export function Table<T>({ label, rows, columns, keyOf, pageSize = 100 }: Props<T>): ReactNode {
  const [limit, setLimit] = useState(pageSize);
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ name, kind }) => (
              <th key={name} scope="col" className={kind}>
                <span className={kind === 'actions' ? 'unseen' : undefined}>{name}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row, index) => (
            <tr key={keyOf(row, index)}>
              {columns.map(({ name, cell, kind }) => (
                <td key={name} className={kind} data-label={name}>
                  {cell(row) || undefined}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <div className="more">
          <span className="soft">
            {limit.toLocaleString('en')} of {rows.length.toLocaleString('en')}
          </span>
          <Button onPress={() => setLimit(limit * 2)}>Show more</Button>
        </div>
      )}
    </div>
  );
}
