import { File as FileIcon, Folder, FolderOpen, Link2, Upload } from 'lucide-react';
import type { ReactNode } from 'react';
import { FileTrigger } from 'react-aria-components';
import { Link, Redirect } from 'wouter';

import { DroverError } from '../../../api/errors';
import { listOf, type Params, recordOf } from '../../../api/jobs';
import { useLook } from '../../../api/looks';
import { useMe } from '../../../api/queries';
import { upload } from '../../../api/transfers';
import { commandOf } from '../../../text/cli';
import { cell, inert } from '../../../text/format';
import { Button, CliEquivalent } from '../../../ui/Button';
import { Field } from '../../../ui/Fields';
import { useDebounced, useParam } from '../../../ui/hooks';
import { When } from '../../../ui/Page';
import { useSubmitOnce } from '../../../ui/press';
import { Empty, Failure, Fetched } from '../../../ui/States';
import { type Column, Table } from '../../../ui/Table';
import { Crumbs, DownloadButton, hrefOf, join, PathBox, type Props, turnsOutToBe } from './parts';

/** A node lists so many at once. */
const PAGE = 500;

function columnsOf({ node, path }: Props): Column<Params>[] {
  const nameOf = (entry: Params): ReactNode => {
    const Icon = entry.type === 'folder' ? Folder : entry.type === 'link' ? Link2 : FileIcon;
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
  return [
    { name: 'Name', kind: 'lead', cell: nameOf },
    { name: 'Size', cell: (entry) => cell('size_bytes', entry.size_bytes) },
    {
      name: 'Mode',
      kind: 'wide',
      cell: (entry) => <span className="mono">{inert(entry.mode)}</span>,
    },
    { name: 'Owner', kind: 'wide', cell: (entry) => inert(entry.owner) },
    { name: 'Modified', cell: (entry) => <When ms={Date.parse(String(entry.modified))} /> },
    {
      name: 'Download',
      kind: 'actions',
      cell: ({ type, name }) =>
        type === 'file' && <DownloadButton node={node} path={join(path, name)} isTerse />,
    },
  ];
}

function UploadButton({ node, path }: Props): ReactNode {
  const sending = useSubmitOnce((sender, file: File) =>
    upload(sender, { node: node.name, path: join(path, file.name) }, file),
  );
  if (!useMe().may('COPY')) return null;
  return (
    <>
      {/* The transfer tells of any other failure itself. */}
      {DroverError.of(sending.error).code === 'copying' && <Failure error={sending.error} />}
      <FileTrigger onSelect={(files) => files?.[0] && sending.trigger(files[0])}>
        <Button icon={Upload} isPending={sending.isPending}>
          Upload
        </Button>
      </FileTrigger>
    </>
  );
}

function Pager({
  skip,
  total,
  go,
}: {
  skip: number;
  total: number;
  go(skip: number): void;
}): ReactNode {
  if (!skip && total <= PAGE) return null;
  const [first, last, all] = [skip + 1, skip + PAGE, total].map((at) =>
    Math.min(at, total).toLocaleString('en'),
  );
  return (
    <div className="section-head">
      <span className="soft" role="status">
        Entries {first} to {last} of {all}, by name
      </span>
      <div className="buttons">
        <Button isDisabled={!skip} onPress={() => go(Math.max(0, skip - PAGE))}>
          Previous
        </Button>
        <Button isDisabled={skip + PAGE >= total} onPress={() => go(skip + PAGE)}>
          Next
        </Button>
      </div>
    </div>
  );
}

export function Listing({ node, path }: Props): ReactNode {
  const [typed, setTyped] = useParam('name');
  const [skipped, setSkipped] = useParam('skip', '0');
  // Each listing is a job, so none is started for a filter that is still being typed.
  const name = useDebounced(typed, 400);
  const skip = parseInt(skipped) || 0;
  const params = { at: 'folder', argument: path, name: name || undefined, skip: skip || undefined };
  const look = useLook(node, 'look', params);
  if (turnsOutToBe('file', look.error)) return <Redirect to={hrefOf(node, 'file', path)} replace />;
  const filter = (text: string): void => {
    setSkipped('0');
    setTyped(text);
  };
  return (
    <>
      <div className="section-head">
        <Crumbs node={node} path={path} />
        <UploadButton node={node} path={path} />
      </div>
      <div className="finder">
        <PathBox node={node} path={path} />
        <Field label="Name has" type="code" value={typed} onChange={filter} />
      </div>
      <Fetched query={look} what={`Asking ${node.name}`}>
        {({ entries, count }) => {
          const rows = listOf(entries)
            .map(recordOf)
            .sort((a, b) => Number(b.type === 'folder') - Number(a.type === 'folder'));
          if (!count)
            return (
              <Empty icon={FolderOpen} title={name ? 'No name has that' : 'This folder is empty'} />
            );
          return (
            <>
              <Pager skip={skip} total={Number(count)} go={(skip) => setSkipped(String(skip))} />
              <Table
                label="Files"
                rows={rows}
                columns={columnsOf({ node, path })}
                keyOf={(entry, index) => `${inert(entry.name)} ${index}`}
                pageSize={PAGE}
              />
            </>
          );
        }}
      </Fetched>
      <CliEquivalent command={commandOf({ selector: node.name, operation: 'look', params })} />
    </>
  );
}
