// Lists the page's elements, each with a reference to its node.

const MAX_VISITED = 5000;
const MAX_URL_CHARS = 4096;
const MAX_TITLE_CHARS = 1024;
const TEXT_TAGS = ['p', 'li', 'td', 'th'];

/**
 * The nodes of the latest snapshot.
 * @type {Map<string, WeakRef<Element>>}
 */
const references = new Map();

/** A node that was taken out loses its reference, even if it is put back. */
const removals = new MutationObserver((changes) => {
  const removed = changes.flatMap((change) => [...change.removedNodes]).filter((node) => node instanceof Element);
  for (const [ref, weak] of references) {
    const element = weak.deref();
    if (!element || removed.some((node) => holds(node, element))) references.delete(ref);
  }
});

/**
 * The elements in document order, less the hidden branches and the insides of fields.
 * @param {Element} element
 * @returns {Generator<Element>}
 */
function* walk(element) {
  if (element.hasAttribute('hidden') || element.getAttribute('aria-hidden') === 'true') return;
  yield element;
  if (holdsInput(element) || getComputedStyle(element).display === 'none') return;
  for (const child of childrenOf(element)) {
    if (child instanceof Element) yield* walk(child);
  }
}

/** @param {Element} element */
function entryOf(element) {
  const role = roleOf(element);
  const isText = !role && TEXT_TAGS.includes(element.localName);
  if (!(role || isText) || !isRendered(element)) return null;
  const name = nameOf(element);
  return isText && !name ? null : { role: role.toWellFormed() || element.localName, name };
}

/**
 * As JSON, which Chromium hands over much sooner than so many objects.
 * @param {Parameters<typeof takeSnapshot>} options
 */
function snapshotJson(...options) {
  return JSON.stringify(takeSnapshot(...options));
}

/**
 * @param {string} prefix What every reference of this snapshot begins with.
 * @param {number} maxElements
 * @param {number} maxChars
 */
function takeSnapshot(prefix, maxElements, maxChars) {
  references.clear();
  removals.disconnect();
  removals.observe(document, { childList: true, subtree: true });
  let truncated = false;
  /** @type {typeof cut} */
  const fit = (whole, length) => {
    truncated ||= whole.length > length;
    return cut(whole, length).toWellFormed();
  };
  const url = fit(location.href, MAX_URL_CHARS);
  const title = fit(document.title, MAX_TITLE_CHARS);
  let text = fit(`url: ${url}\ntitle: ${title}`, maxChars);
  let visited = 0;
  const elements = [];
  for (const element of document.documentElement ? walk(document.documentElement) : []) {
    if (++visited > MAX_VISITED) return { url, title, text, truncated: true, elements };
    const entry = entryOf(element);
    if (!entry) continue;
    /** @type {string} */
    const ref = `${prefix}e${elements.length + 1}`;
    const name = fit(entry.name, MAX_NAME_CHARS);
    const line = `\n[${ref}] ${entry.role} ${JSON.stringify(name)}`;
    if (elements.length === maxElements || text.length + line.length > maxChars) {
      return { url, title, text, truncated: true, elements };
    }
    text += line;
    elements.push({ ref, role: entry.role, name });
    references.set(ref, new WeakRef(element));
  }
  return { url, title, text, truncated, elements };
}
