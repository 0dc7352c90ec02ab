import type { Node } from '@proto/operator_pb';
import type { ReactNode } from 'react';
import { useSearchParams } from 'wouter';

import { FileView } from './files/FileView';
import { Listing } from './files/Listing';

export function Files({ node }: { node: Node }): ReactNode {
  const [search] = useSearchParams();
  const file = search.get('file');
  const folder = search.get('folder') ?? '/';
  return file ? (
    <FileView key={file} node={node} path={file} />
  ) : (
    <Listing key={folder} node={node} path={folder} />
  );
}
