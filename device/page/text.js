// Reads the page's text.

const EXCERPT_CHARS = 200;
/** What surrounds the content on a page that does not mark its main part. */
const FURNITURE =
  'nav, aside, body > header, body > footer, [role=navigation], [role=banner], [role=contentinfo]';

function pageTitle() {
  return cut(document.title, MAX_TITLE_CHARS);
}

/** @typedef {{mode?: 'readable' | 'full' | 'markdown'}} Reading */

/**
 * @param {Element} element
 * @param {Reading} params
 */
function textOf(element, { mode = 'readable' }) {
  const text =
    mode === 'markdown'
      ? markdownOf(element)
      : visibleText(element, (it) => mode === 'readable' && it.matches(FURNITURE));
  return text.replace(/\n\s*\n/g, '\n\n').trim();
}

/**
 * The text of the whole document, or of its main part and any dialog that is open before that.
 * @param {Reading} params
 */
function documentText(params) {
  const whole = document.body ?? document.documentElement;
  if (!whole || !isLaidOut(whole)) return '';
  if (params.mode === 'full') return textOf(whole, params);
  const [main, articles] = ['main, [role=main]', 'article'].map(
    (part) => selectAnywhere(part)?.filter(isRendered) ?? [],
  );
  const root = main[0] ?? (articles.length === 1 ? articles[0] : whole);
  const modal = openModal();
  // A dialog that does not say what it is still has a backdrop, and may be anywhere in the body.
  if (!modal && root !== whole && backdropOver(root)) return textOf(whole, params);
  return (modal && !holds(root, modal) ? [root, modal] : [root])
    .map((part) => textOf(part, params))
    .join('\n\n');
}

function fullDocumentText() {
  return documentText({ mode: 'full' });
}

/** @param {Element} element */
function readText(element) {
  return { text: visibleText(element).trim() };
}

/** @param {Reading} params */
function pageText(params) {
  return describeText(documentText(params));
}

/**
 * @param {Element} element
 * @param {Reading} params
 */
function partText(element, params) {
  return describeText(textOf(element, params));
}

/** @param {string} content */
function describeText(content) {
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

/** @param {Element} element */
function isInline(element) {
  return ['inline', 'box'].includes(edgeOf(element, getComputedStyle(element)));
}

/** @param {Element} element */
function markdownWithin(element) {
  const style = getComputedStyle(element);
  const parts = drawnChildren(element, style).map((child) => {
    if (child instanceof Text)
      return transformed(child.data, style).replace(NO_WIDTH, '').replace(/\s+/g, ' ');
    return child instanceof Element && !child.matches(FURNITURE) ? markdownOf(child) : '';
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
  if (element instanceof HTMLImageElement)
    return element.alt ? `![${collapse(element.alt)}](${element.src})` : '';
  if (element instanceof HTMLTableElement) return markdownTable(element);
  const inner = builtInText(element) ?? markdownWithin(element);
  const text = inner.trim();
  if (!text) return inner;
  if (/^h[1-6]$/.test(tag)) return `\n\n${'#'.repeat(Number(tag[1]))} ${collapse(text)}\n\n`;
  if (element instanceof HTMLAnchorElement && element.href)
    return `[${collapse(text)}](${element.href})`;
  if (tag === 'li')
    return `\n${listMarker(element)} ${text.replace(/\n\s*\n/g, '\n').replaceAll('\n', '\n   ')}`;
  if (tag === 'blockquote')
    return `\n\n> ${text.replace(/\n\s*\n/g, '\n\n').replaceAll('\n', '\n> ')}\n\n`;
  if (tag === 'strong' || tag === 'b') return `**${text}**`;
  if (tag === 'em' || tag === 'i') return `*${text}*`;
  if (tag === 'del' || tag === 's') return `~~${text}~~`;
  if (tag === 'code') return `\`${text}\``;
  return isInline(element) ? inner : `\n\n${text}\n\n`;
}

/** @param {Element} item */
function listMarker(item) {
  const list = item.parentElement;
  return list instanceof HTMLOListElement
    ? `${list.start + [...list.children].indexOf(item)}.`
    : '-';
}

/** @param {HTMLTableElement} table */
function markdownTable(table) {
  /** @param {Element} cell */
  const cellText = (cell) => collapse(markdownOf(cell)).replaceAll('|', '\\|');
  const isThere = canvasAround(table) ? isLaidOut : isRendered;
  const rows = [...table.rows]
    .filter(isThere)
    .map((row) => [...row.cells].filter(isThere).map(cellText));
  if (rows.length > 0)
    rows.splice(
      1,
      0,
      rows[0].map(() => '---'),
    );
  return `\n\n${rows.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}\n\n`;
}
