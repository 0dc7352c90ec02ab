// A model's Markdown. It never becomes HTML, a link or an image, by which a model could send what
// it has read elsewhere.

import type { ReactNode } from 'react';
import ReactMarkdown, { type Components } from 'react-markdown';
import remarkGfm from 'remark-gfm';

import { inert } from '../text/format';

interface TreeNode {
  value?: string;
  children?: TreeNode[];
}

/**
 * It comes after the parser, since a character reference such as `&#x202e;` is harmless until then.
 */
function spellOut(node: TreeNode): void {
  if (node.value) node.value = inert(node.value);
  node.children?.forEach(spellOut);
}

function withAddress(text: ReactNode, address: unknown): ReactNode {
  const isPlain = !address || text === address || String(address).startsWith('#');
  return (
    <>
      {text}
      {!isPlain && <span className="soft"> ({inert(address)})</span>}
    </>
  );
}

/**
 * The page has the only first level, and a model's own levels may skip, so they differ only in
 * size.
 */
function headingOf(size: string): Components['h1'] {
  return ({ children }) => <h2 className={size}>{children}</h2>;
}

const COMPONENTS: Components = {
  a: ({ children, href }) => withAddress(children, href),
  img: ({ alt, src }) => withAddress(inert(alt), src),
  input: ({ checked }) => (checked ? '☑' : '☐'),
  pre: ({ children }) => <pre tabIndex={0}>{children}</pre>,
  table: ({ children }) => (
    <div className="grid" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
  h1: headingOf('major'),
  h2: headingOf('major'),
  h3: headingOf('minor'),
  h4: headingOf('minor'),
  h5: headingOf('minor'),
  h6: headingOf('minor'),
};

export function Markdown({ text }: { text: string }): ReactNode {
  return (
    <ReactMarkdown
      remarkPlugins={[remarkGfm]}
      rehypePlugins={[() => spellOut]}
      components={COMPONENTS}
    >
      {text}
    </ReactMarkdown>
  );
}
