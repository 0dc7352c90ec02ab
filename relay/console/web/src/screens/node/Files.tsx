import type { Node } from '@proto/operator_pb';
import type { ReactNode } from 'react';
import { useSearchParams } from 'wouter';

import { Listing } from './files/Listing';
import { OneFile } from './files/OneFile';

export function Files({ node }: { node: Node }): ReactNode {
  const [search] = useSearchParams();
  const [file, folder] = [search.get('file'), search.get('folder') ?? '/'];
  return file ? (
    <OneFile key={file} node={node} path={file} />
  ) : (
    <Listing key={folder} node={node} path={folder} />
  );
}
