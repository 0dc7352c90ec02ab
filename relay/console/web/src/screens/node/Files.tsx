import type { Node } from '@proto/operator_pb';
import { Download, File, Folder, FolderOpen, Link2, Pencil, Undo2, Upload } from 'lucide-react';
import type { ReactNode } from 'react';
import { FileTrigger } from 'react-aria-components';
import { Link, useSearchParams } from 'wouter';

import { listOf, type Params, recordOf, useLook } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { cli } from '../../text/cli';
import { cell, inert } from '../../text/format';
import { nodePath } from '../../text/names';
import { Button, Cli } from '../../ui/Button';
import { Section, When } from '../../ui/Page';
import { Empty, Fetched, Notice } from '../../ui/States';
import { type Column, Table } from '../../ui/Table';
import { Value } from '../../ui/Text';
import { ChangeAction } from '../run/ChangeAction';
import { type Transfers, TransferState, useTransfers } from './transfers';

interface Props {
  node: Node;
  path: string;
  transfers: Transfers;
}

function join(folder: string, name: unknown): string {
  return `${folder.replace(/\/$/, '')}/${String(name)}`;
}

function hrefOf(node: Node, kind: 'folder' | 'file', path: string): string {
  return `${nodePath(node)}/files?${kind}=${encodeURIComponent(path)}`;
}

function Crumbs({ node, path }: Omit<Props, 'transfers'>): ReactNode {
  const names = path.split('/').filter(Boolean);
  return (
    <nav className="crumbs mono" aria-label="Path">
      <Link href={hrefOf(node, 'folder', '/')}>{node.name}</Link>
      {names.map((name, index) => (
        <span key={index}>
          /
          {index === names.length - 1 ? (
            <strong>{inert(name)}</strong>
          ) : (
            <Link href={hrefOf(node, 'folder', `/${names.slice(0, index + 1).join('/')}`)}>{inert(name)}</Link>
          )}
        </span>
      ))}
    </nav>
  );
}

function Listing({ node, path, transfers }: Props): ReactNode {
  const look = useLook(node.name, 'look', { at: 'folder', argument: path });
  const mayCopy = useMe().may('COPY');
  const nameOf = (entry: Params): ReactNode => {
    const Icon = entry.type === 'folder' ? Folder : entry.type === 'link' ? Link2 : File;
    const href = hrefOf(node, entry.type === 'folder' ? 'folder' : 'file', join(path, entry.name));
    return (
      <div className="named">
        <Icon aria-hidden />
        <div>
          <Link href={href}>{inert(entry.name)}</Link>
          {entry.target ? <small>→ {inert(entry.target)}</small> : null}
        </div>
      </div>
    );
  };
  const fetchOf = (entry: Params): ReactNode =>
    mayCopy &&
    entry.type === 'file' && (
      <Button
        look="plain"
        icon={Download}
        aria-label={`Download ${inert(entry.name)}`}
        isDisabled={transfers.isBusy}
        onPress={() => transfers.download(join(path, entry.name))}
      />
    );
  const columns: Column<Params>[] = [
    { name: 'Name', kind: 'lead', cell: nameOf },
    { name: 'Size', cell: (entry) => cell('size_bytes', entry.size_bytes) },
    { name: 'Mode', kind: 'wide', cell: (entry) => <span className="mono">{inert(entry.mode)}</span> },
    { name: 'Owner', kind: 'wide', cell: (entry) => inert(entry.owner) },
    { name: 'Modified', cell: (entry) => <When ms={Date.parse(String(entry.modified))} /> },
    { name: 'Download', kind: 'actions', cell: fetchOf },
  ];
  const upload = (files: FileList | null): void =>
    void (files?.[0] && transfers.upload(files[0], path, () => void look.refetch()));
  return (
    <>
      <div className="section-head">
        <Crumbs node={node} path={path} />
        {mayCopy && (
          <FileTrigger onSelect={upload}>
            <Button icon={Upload} isDisabled={transfers.isBusy}>
              Upload
            </Button>
          </FileTrigger>
        )}
      </div>
      <TransferState transfers={transfers} />
      <Fetched query={look} what={`Asking ${node.name}`}>
        {({ entries, count }) => {
          const rows = listOf(entries)
            .map(recordOf)
            .sort((a, b) => Number(b.type === 'folder') - Number(a.type === 'folder'));
          if (!rows.length) return <Empty icon={FolderOpen} title="This folder is empty" />;
          return (
            <>
              {Number(count) > rows.length && (
                <Notice tone="warn">
                  The first {rows.length} of {Number(count)} entries are listed.
                </Notice>
              )}
              <Table key={path} label="Files" {...{ rows, columns }} keyOf={(_, index) => index} />
            </>
          );
        }}
      </Fetched>
      <Cli command={cli(['look', node.name, 'folder', path])} />
    </>
  );
}

function Backups({ node, path }: Omit<Props, 'transfers'>): ReactNode {
  const rows = listOf(useLook(node.name, 'look', { at: 'backups', argument: path }).data?.backups).map(recordOf);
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
      cell: ({ was, size_bytes }) => [inert(was), cell('size_bytes', size_bytes)].filter(Boolean).join(', '),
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

function OneFile({ node, path, transfers }: Props): ReactNode {
  const look = useLook(node.name, 'look', { at: 'file', argument: path });
  const me = useMe();
  const content = look.data?.content;
  return (
    <>
      <div className="section-head">
        <Crumbs node={node} path={path} />
        <div className="buttons">
          {typeof content === 'string' && (
            <ChangeAction
              label="Edit"
              icon={Pencil}
              title={`Edit ${inert(path)}`}
              selector={node.name}
              fields={[{ name: 'content', label: 'Content', type: 'lines', initial: content }]}
              // A text box knows only one kind of line end.
              step={(values) => ({
                step: 'write',
                path,
                content: content.includes('\r\n') ? values.content?.replace(/\r?\n/g, '\r\n') : values.content,
                literal: values.content?.includes('{{') || undefined,
              })}
            />
          )}
          {me.may('COPY') && (
            <Button icon={Download} isDisabled={transfers.isBusy} onPress={() => transfers.download(path)}>
              Download
            </Button>
          )}
        </div>
      </div>
      <TransferState transfers={transfers} />
      <Fetched query={look} what={`Asking ${node.name}`}>
        {(value) => <Value value={value} />}
      </Fetched>
      {look.error && /is a folder/.test(look.error.message) && (
        <Link href={hrefOf(node, 'folder', path)}>Open it as a folder</Link>
      )}
      <Cli command={cli(['look', node.name, 'file', path])} />
      <Backups node={node} path={path} />
    </>
  );
}

export function Files({ node }: { node: Node }): ReactNode {
  const [search] = useSearchParams();
  const transfers = useTransfers(node);
  const file = search.get('file');
  return file ? (
    <OneFile {...{ node, transfers }} path={file} />
  ) : (
    <Listing {...{ node, transfers }} path={search.get('folder') ?? '/'} />
  );
}
