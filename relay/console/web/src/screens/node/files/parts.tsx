// What the screens of a folder and of a file share.

import type { Node } from '@proto/operator_pb';
import { Download } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Form } from 'react-aria-components';
import { Link, useLocation } from 'wouter';

import { useMe } from '../../../api/queries';
import { download, nameOf } from '../../../api/transfers';
import { inert } from '../../../text/format';
import { nodePath } from '../../../text/names';
import { Button } from '../../../ui/Button';
import { Field } from '../../../ui/Fields';
import { save } from '../../../ui/hooks';
import { useSubmitOnce } from '../../../ui/press';

export interface Props {
  node: Node;
  path: string;
}

export function join(folder: string, name: unknown): string {
  return `${folder.replace(/\/$/, '')}/${String(name)}`;
}

export function hrefOf(
  node: Pick<Node, 'name' | 'id'>,
  kind: 'folder' | 'file',
  path: string,
): string {
  return `${nodePath(node)}/files?${kind}=${encodeURIComponent(path)}`;
}

export function Crumbs({ node, path }: Props): ReactNode {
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
            <Link href={hrefOf(node, 'folder', `/${names.slice(0, index + 1).join('/')}`)}>
              {inert(name)}
            </Link>
          )}
        </span>
      ))}
    </nav>
  );
}

/** A path that does not start with a slash is within the one that is shown. */
export function PathBox({ node, path }: Props): ReactNode {
  const [, navigate] = useLocation();
  const [typed, setTyped] = useState(path);
  return (
    <Form
      className="filters"
      onSubmit={(event) => {
        event.preventDefault();
        navigate(hrefOf(node, 'folder', typed.startsWith('/') ? typed : join(path, typed)));
      }}
    >
      <Field label="Go to" type="code" required value={typed} onChange={setTyped} />
      <Button type="submit">Go</Button>
    </Form>
  );
}

/**
 * Says whether a look failed only because the path is of the other kind, which a link or a typed
 * path does not tell.
 */
export function turnsOutToBe(kind: 'folder' | 'file', error: Error | null): boolean {
  return (
    error?.message.endsWith(`is a ${kind}, not a ${kind === 'file' ? 'folder' : 'file'}`) ?? false
  );
}

/** The transfer itself tells how it ends. */
export function DownloadButton({ node, path, isTerse }: Props & { isTerse?: boolean }): ReactNode {
  const place = { node: node.name, path };
  const fetching = useSubmitOnce((sender) =>
    download(sender, place, (content) => save(nameOf(place), content)),
  );
  if (!useMe().may('COPY')) return null;
  return (
    <Button
      icon={Download}
      {...(isTerse && { variant: 'plain', 'aria-label': `Download ${inert(nameOf(place))}` })}
      isPending={fetching.isPending}
      onPress={() => fetching.trigger()}
    >
      {!isTerse && 'Download'}
    </Button>
  );
}
