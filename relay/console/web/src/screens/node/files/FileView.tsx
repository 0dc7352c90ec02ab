import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import { Pencil, Undo2 } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link, Redirect } from 'wouter';

import { listOf, type Params, recordOf } from '../../../api/jobs';
import { useLook } from '../../../api/looks';
import { cli } from '../../../text/cli';
import { cell, inert } from '../../../text/format';
import { forTextBox, withLineEndsOf } from '../../../text/lineEnds';
import { CliEquivalent } from '../../../ui/Button';
import type { FieldSpec, Values } from '../../../ui/Fields';
import { Section, When } from '../../../ui/Page';
import { Fetched } from '../../../ui/States';
import { type Column, Table } from '../../../ui/Table';
import { Value } from '../../../ui/Text';
import { ChangeAction } from '../../run/ChangeAction';
import { Crumbs, DownloadButton, hrefOf, PathBox, type Props, turnsOutToBe } from './parts';

const OVERWRITE: FieldSpec = {
  name: 'overwrite',
  label: 'Write over the newer content',
  hint: 'The file has changed since you began this edit.',
  type: 'check',
  required: true,
};

/** The node refuses the edit unless the file still has the content that the edit began from. */
function Edit({ node, path, content }: Props & { content: string }): ReactNode {
  const fields = ({ original = content }: Values): FieldSpec[] => [
    { name: 'text', label: 'Content', type: 'lines', initial: forTextBox(content) },
    { name: 'original', label: '', type: 'hidden', initial: content },
    ...(original === content ? [] : [OVERWRITE]),
  ];
  const step = ({ text = '', original = '', overwrite }: Values): Params => ({
    step: 'write',
    path,
    content: withLineEndsOf(original, text),
    if_sha256: bytesToHex(sha256(utf8ToBytes(overwrite ? content : original))),
    literal: `${path} ${text}`.includes('{{') || undefined,
  });
  return (
    <ChangeAction
      label="Edit"
      icon={Pencil}
      title={`Edit ${inert(path)}`}
      selector={node.name}
      {...{ fields, step }}
    />
  );
}

function Backups({ node, path }: Props): ReactNode {
  const rows = listOf(useLook(node, 'look', { at: 'backups', argument: path }).data?.backups).map(
    recordOf,
  );
  const restore = ({ job }: Params): ReactNode => (
    <ChangeAction
      label="Restore"
      icon={Undo2}
      title={`Restore ${inert(path)}`}
      about={`It becomes as it was before ${inert(job)}.`}
      selector={node.name}
      step={() => ({ step: 'restore', path, job })}
    />
  );
  const columns: Column<Params>[] = [
    {
      name: 'Before',
      kind: 'lead',
      cell: ({ job }) => (
        <Link className="mono" href={`/jobs/${encodeURIComponent(String(job))}`}>
          {inert(job)}
        </Link>
      ),
    },
    { name: 'Changed', cell: ({ time }) => <When ms={Date.parse(String(time))} /> },
    {
      name: 'Was',
      cell: ({ was, size_bytes }) =>
        [inert(was), cell('size_bytes', size_bytes)].filter(Boolean).join(', '),
    },
    { name: 'Restore', kind: 'actions', cell: restore },
  ];
  return (
    rows.length > 0 && (
      <Section title="Backups">
        <Table label="Backups" {...{ rows, columns }} keyOf={(_, index) => index} />
      </Section>
    )
  );
}

export function FileView({ node, path }: Props): ReactNode {
  const look = useLook(node, 'look', { at: 'file', argument: path });
  const content = look.data?.content;
  if (turnsOutToBe('folder', look.error))
    return <Redirect to={hrefOf(node, 'folder', path)} replace />;
  return (
    <>
      <div className="section-head">
        <Crumbs node={node} path={path} />
        <div className="buttons">
          {typeof content === 'string' && <Edit {...{ node, path, content }} />}
          <DownloadButton node={node} path={path} />
        </div>
      </div>
      <PathBox node={node} path={path} />
      <Fetched query={look} what={`Asking ${node.name}`}>
        {(value) => <Value value={value} />}
      </Fetched>
      <CliEquivalent command={cli(['look', node.name, 'file', path])} />
      <Backups node={node} path={path} />
    </>
  );
}
