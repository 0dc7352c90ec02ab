import { ArrowDown, ArrowUp } from 'lucide-react';
import { type ReactNode, useState } from 'react';

import { Button } from './Button';

export interface Column<T> {
  name: string;
  /** A table can be sorted by a column that has one. */
  id?: string;
  cell(row: T): ReactNode;
  /**
   * On a phone a row is a card. `lead` is its title, `aside` goes beside that, and `wide` is left
   * out.
   */
  kind?: 'lead' | 'aside' | 'wide' | 'actions';
}

/** The table's owner sorts the rows. */
interface Sort {
  /** This is a column's id, with a leading `-` for the largest first. */
  key: string;
  onChange(key: string): void;
}

function Heading<T>({ column, sort }: { column: Column<T>; sort?: Sort }): ReactNode {
  const { name, id, kind } = column;
  if (!sort || !id) {
    return (
      <th scope="col" className={kind}>
        <span className={kind === 'actions' ? 'unseen' : undefined}>{name}</span>
      </th>
    );
  }
  const orders = { [id]: 'ascending', [`-${id}`]: 'descending' } as const;
  const order = Object.hasOwn(orders, sort.key) ? orders[sort.key] : undefined;
  return (
    <th scope="col" className={kind} aria-sort={order}>
      <button className="sort" onClick={() => sort.onChange(order === 'ascending' ? `-${id}` : id)}>
        {name}
        {order === 'ascending' && <ArrowUp aria-hidden />}
        {order === 'descending' && <ArrowDown aria-hidden />}
      </button>
    </th>
  );
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  keyOf(row: T, index: number): string | number;
  pageSize?: number;
  sort?: Sort;
}

export function Table<T>({
  label,
  rows,
  columns,
  keyOf,
  pageSize = 100,
  sort,
}: Props<T>): ReactNode {
  const [limit, setLimit] = useState(pageSize);
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.name} {...{ column, sort }} />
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
