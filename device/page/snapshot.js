// Lists the page's elements, each with a reference to its node.

const MAX_VISITED = 5000;
const MAX_URL_CHARS = 4096;
const MAX_TITLE_CHARS = 1024;
/** Most elements have no state, and asking each for all of them would double a snapshot's time. */
const MAY_HAVE_STATE =
  'input, summary, :disabled, [aria-checked], [aria-pressed], [aria-selected], [aria-expanded], [aria-disabled], [aria-disabled] *';
const TEXT_TAGS = ['p', 'li', 'td', 'th'];

/**
 * These are the nodes of the latest snapshot.
 * @type {Map<string, WeakRef<Element>>}
 */
const references = new Map();
/**
 * The document's address at that time. The device may hear of a change of it only after the next
 * job has begun.
 */
let snapshotAddress = '';

/** A node that was taken out loses its reference, even if it is put back. */
const removals = new MutationObserver((changes) => {
  const removed = changes
    .flatMap((change) => [...change.removedNodes])
    .filter((node) => node instanceof Element);
  for (const [ref, weak] of references) {
    const element = weak.deref();
    if (!element || removed.some((node) => holds(node, element))) references.delete(ref);
  }
});

/**
 * Returns the elements in document order, less the hidden branches and the insides of fields. It
 * stops at one more than a snapshot may visit.
 * @param {Element} element
 * @param {Element[]} found
 */
function walk(element, found = []) {
  if (isAriaHidden(element) || found.length > MAX_VISITED) return found;
  found.push(element);
  const children = childrenOf(element).filter((child) => child instanceof Element);
  if (children.length === 0 || holdsInput(element) || getComputedStyle(element).display === 'none')
    return found;
  for (const child of children) walk(child, found);
  return found;
}

/** @typedef {{ref: string, role: string, name: string, states: string[]}} SnapshotEntry */

/** @param {Element} element */
function snapshotEntry(element) {
  const role = roleOf(element);
  const isText = !role && TEXT_TAGS.includes(element.localName);
  if (!(role || isText) || !isShown(element)) return null;
  const name = nameOf(element);
  if (isText && !name) return null;
  const flags = element.matches(MAY_HAVE_STATE) ? flagsOf(element) : {};
  const states = Object.entries(flags).flatMap(([state, isOn]) => (isOn ? state : []));
  return {
    role: role.toWellFormed() || element.localName,
    name: cut(name, MAX_NAME_CHARS + 2).toWellFormed(),
    states,
  };
}

/**
 * The entries of this document and its frames. It stops at one more than is wanted.
 * @param {{prefix: string, maxElements: number}} params Every reference of this snapshot begins with the prefix.
 */
function snapshotEntries({ prefix, maxElements }) {
  references.clear();
  snapshotAddress = location.href;
  removals.disconnect();
  removals.observe(document, { childList: true, subtree: true });
  /** @type {SnapshotEntry[]} */
  const entries = [];
  let [visited, truncated] = [0, false];
  const root = document.designMode === 'on' ? document.body : document.documentElement;
  for (const element of root ? walk(root) : []) {
    if (++visited > MAX_VISITED || entries.length > maxElements)
      return { entries, truncated: true };
    const entry = snapshotEntry(element);
    if (entry) {
      const ref = `${prefix}${around.name}e${references.size + 1}`;
      references.set(ref, new WeakRef(element));
      entries.push({ ref, ...entry });
    }
    const inner = answerOf(element);
    entries.push(...(inner?.entries ?? []));
    truncated ||= inner?.truncated === true;
  }
  return { entries, truncated };
}

/**
 * Returns the snapshot as JSON, which Chromium hands over much sooner than so many objects.
 * @param {Parameters<typeof takeSnapshot>[0]} params
 */
function snapshotJson(params) {
  return JSON.stringify(takeSnapshot(params));
}

/** @param {{prefix: string, maxElements: number, maxChars: number}} params */
function takeSnapshot({ prefix, maxElements, maxChars }) {
  const found = snapshotEntries({ prefix, maxElements });
  let { truncated } = found;
  /** @type {typeof cut} */
  const fit = (whole, length) => {
    truncated ||= whole.length > length;
    return cut(whole, length).toWellFormed();
  };
  const url = fit(location.href, MAX_URL_CHARS);
  const title = fit(document.title, MAX_TITLE_CHARS);
  let text = fit(`url: ${url}\ntitle: ${title}`, maxChars);
  const elements = [];
  for (const { ref, role, states, ...entry } of found.entries) {
    const name = fit(entry.name, MAX_NAME_CHARS);
    const line = `\n[${ref}] ${role} ${JSON.stringify(name)}${states.map((state) => ` [${state}]`).join('')}`;
    if (elements.length === maxElements || text.length + line.length > maxChars) {
      return { url, title, text, truncated: true, elements };
    }
    text += line;
    elements.push({ ref, role, name });
  }
  return { url, title, text, truncated, elements };
}
