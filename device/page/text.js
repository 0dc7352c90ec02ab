// Reads the page's text.

const EXCERPT_CHARS = 200;
/** What surrounds the content on a page that does not mark its main part. */
const FURNITURE = 'nav, aside, body > header, body > footer, [role=navigation], [role=banner], [role=contentinfo]';

function pageTitle() {
  return cut(document.title, MAX_TITLE_CHARS);
}

/**
 * @param {'readable' | 'full' | 'markdown'} mode
 * @param {string | null} selector
 */
function pageText(mode, selector) {
  const root = selector === null ? contentRoot(mode) : findTarget({ selector }, false);
  if (root && 'problem' in root) return root;
  const read = { full: visibleText, readable: readableText, markdown: markdownOf }[mode];
  const content = root ? read(root).replace(/\n\s*\n/g, '\n\n').trim() : '';
  const words = collapse(content);
  return {
    title: pageTitle(),
    byline: document.querySelector('meta[name=author]')?.getAttribute('content') ?? null,
    content,
    wordCount: words ? words.split(' ').length : 0,
    language: document.documentElement?.getAttribute('lang') ?? null,
    excerpt: cut(words, EXCERPT_CHARS),
  };
}

/**
 * @param {string} mode
 * @returns {Element | null}
 */
function contentRoot(mode) {
  const whole = document.body ?? document.documentElement;
  if (mode === 'full') return whole;
  const [main, articles] = ['main, [role=main]', 'article'].map((part) => [...document.querySelectorAll(part)].filter(isRendered));
  return main[0] ?? (articles.length === 1 ? articles[0] : whole);
}

/** @param {Element} element */
function visibleText(element) {
  return element instanceof HTMLElement ? element.innerText : (element.textContent ?? '');
}

/**
 * @param {Element} element
 * @returns {string}
 */
function readableText(element) {
  if (!element.querySelector(FURNITURE)) return visibleText(element);
  return joinChildren(element, (child) => (isInline(child) ? readableText(child) : `\n\n${readableText(child)}\n\n`));
}

/** @param {Element} element */
function isInline(element) {
  return getComputedStyle(element).display.startsWith('inline');
}

/**
 * @param {Element} element
 * @param {(child: Element) => string} read
 */
function joinChildren(element, read) {
  const parts = [...element.childNodes].map((child) => {
    if (child instanceof Text) return child.data.replace(/\s+/g, ' ');
    return child instanceof Element && isRendered(child) && !child.matches(FURNITURE) ? read(child) : '';
  });
  return parts.join('');
}

/**
 * @param {Element} element
 * @returns {string}
 */
function markdownOf(element) {
  const tag = element.localName;
  if (tag === 'br') return '\n';
  if (tag === 'pre') return `\n\n\`\`\`\n${visibleText(element).trimEnd()}\n\`\`\`\n\n`;
  if (element instanceof HTMLImageElement) return element.alt ? `![${collapse(element.alt)}](${element.src})` : '';
  if (element instanceof HTMLTableElement) return markdownTable(element);
  const inner = joinChildren(element, markdownOf);
  const text = inner.trim();
  if (!text) return inner;
  if (/^h[1-6]$/.test(tag)) return `\n\n${'#'.repeat(Number(tag[1]))} ${collapse(text)}\n\n`;
  if (element instanceof HTMLAnchorElement && element.href) return `[${collapse(text)}](${element.href})`;
  if (tag === 'li') return `\n${listMarker(element)} ${text.replace(/\n\s*\n/g, '\n').replaceAll('\n', '\n   ')}`;
  if (tag === 'blockquote') return `\n\n> ${text.replace(/\n\s*\n/g, '\n\n').replaceAll('\n', '\n> ')}\n\n`;
  if (tag === 'strong' || tag === 'b') return `**${text}**`;
  if (tag === 'em' || tag === 'i') return `*${text}*`;
  if (tag === 'code') return `\`${text}\``;
  return isInline(element) ? inner : `\n\n${text}\n\n`;
}

/** @param {Element} item */
function listMarker(item) {
  const list = item.parentElement;
  return list instanceof HTMLOListElement ? `${list.start + [...list.children].indexOf(item)}.` : '-';
}

/** @param {HTMLTableElement} table */
function markdownTable(table) {
  /** @param {Element} cell */
  const cellText = (cell) => collapse(markdownOf(cell)).replaceAll('|', '\\|');
  const rows = [...table.rows].filter(isRendered).map((row) => [...row.cells].filter(isRendered).map(cellText));
  if (rows.length > 0) rows.splice(1, 0, rows[0].map(() => '---'));
  return `\n\n${rows.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}\n\n`;
}
