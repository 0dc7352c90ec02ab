// Reads the DOM as it is written, and watches it change.

const MAX_LISTED = 100;
const MAX_TEXT_CHARS = 200;
const MAX_WATCHES = 32;
const MAX_KEPT_MUTATIONS = 1000;

/** @param {Element} element */
function briefOf(element) {
  const text = cut(collapse(visibleText(element)), MAX_TEXT_CHARS);
  return {
    tag: element.localName,
    id: element.getAttribute('id') ?? undefined,
    text,
    rect: rectOf(element),
  };
}

/** @param {Element} element */
function attributesOf(element) {
  return Object.fromEntries([...element.attributes].map(({ name, value }) => [name, value]));
}

/**
 * @param {Element} element
 * @param {{depth?: number}} params
 */
function readDom(element, { depth = Infinity }) {
  // A copy in a document without a window loads nothing and runs nothing.
  const copy = document.implementation.createHTMLDocument().importNode(element, true);
  /** @type {(parent: Element, left: number) => void} */
  const prune = (parent, left) => {
    for (const child of [...parent.children]) {
      if (left === 0 || isOverlay(child)) child.remove();
      else prune(child, left - 1);
    }
  };
  prune(copy, depth);
  return { html: copy.outerHTML, nodeCount: copy.querySelectorAll('*').length + 1 };
}

/** @param {Element} element */
function queryOne(element) {
  const more = {
    classes: [...element.classList],
    visible: isVisible(element),
    attributes: attributesOf(element),
  };
  return { found: true, element: { ...briefOf(element), ...more } };
}

/**
 * Kelpie's clients ask this of any device. Only a phone's keyboard counts, and Chromium has none.
 * @param {Element} element
 * @param {{selector: string}} params
 */
function readKeyboardOverlap(element, { selector }) {
  const answer = { obscured: false, reason: null, keyboardOverlap: null, suggestion: null };
  return { element: { selector, rect: rectOf(element) }, ...answer };
}

/** @param {Element} element */
function readAttributes(element) {
  return { attributes: attributesOf(element) };
}

/**
 * @param {Element} host
 * @param {{hostSelector: string, shadowSelector?: string, pierce?: boolean}} params
 */
function queryShadow({ shadowRoot: root }, { hostSelector, shadowSelector = '*', pierce = true }) {
  if (!selectAnywhere(shadowSelector)) return notSelector(shadowSelector);
  const roots = root ? [root, ...(pierce ? shadowRoots(root) : [])] : [];
  const [element] = roots.flatMap((scope) => selectIn(scope, shadowSelector));
  if (!element) return { found: false };
  const facts = {
    shadowHost: hostSelector,
    visible: isVisible(element),
    interactable: isInteractable(element),
  };
  return { found: true, element: { ...briefOf(element), selector: selectorOf(element), ...facts } };
}

/** @param {Element} element */
function itself(element) {
  return element;
}

function hostEntries() {
  return listAcrossFrames((host) => {
    const root = host.shadowRoot;
    return root
      ? {
          selector: selectorOf(host),
          tag: host.localName,
          mode: root.mode,
          childCount: root.childElementCount,
        }
      : undefined;
  }, Infinity);
}

function listShadowRoots() {
  const hosts = hostEntries();
  return { hosts, count: hosts.length };
}

/** @type {Map<string, {observer: MutationObserver, kept: object[], total: number, dropped: boolean}>} */
const watches = new Map();

function noSuchWatch() {
  return problem(
    'WATCH_NOT_FOUND',
    'this page has no such watch; start one with `watch-mutations`',
  );
}

/** @param {MutationRecord} change */
function describeMutation(change) {
  const { type, target, attributeName } = change;
  const element = target instanceof Element ? target : target.parentElement;
  const entry = {
    type,
    target: element ? selectorOf(element) : '',
    timestamp: new Date().toISOString(),
  };
  /** @param {string | null | undefined} text */
  const short = (text) => (typeof text === 'string' ? cut(text, MAX_TEXT_CHARS) : null);
  /** @param {NodeList} nodes */
  const listed = (nodes) =>
    [...nodes].slice(0, MAX_LISTED).map((node) => {
      const classes = node instanceof Element ? node.getAttribute('class') : null;
      return {
        tag: node.nodeName.toLowerCase(),
        class: classes ?? '',
        text: short(collapse(node.textContent)),
      };
    });
  if (type === 'childList')
    return { ...entry, added: listed(change.addedNodes), removed: listed(change.removedNodes) };
  const now = attributeName ? element?.getAttribute(attributeName) : target.textContent;
  return {
    ...entry,
    attribute: attributeName ?? undefined,
    oldValue: short(change.oldValue),
    newValue: short(now),
  };
}

/**
 * @param {Element} element
 * @param {MutationObserverInit} params
 */
function startWatch(
  element,
  { attributes = true, childList = true, subtree = true, characterData = false },
) {
  if (!(attributes || childList || characterData)) {
    return problem(
      'INVALID_PARAMS',
      'that would record nothing; leave attributes, childList or characterData on',
    );
  }
  if (watches.size >= MAX_WATCHES)
    return problem('INVALID_PARAMS', `the page has ${MAX_WATCHES} watches; stop one`);
  const observer = new MutationObserver((changes) => {
    for (const change of changes) {
      if ([change.target, ...change.addedNodes, ...change.removedNodes].some(isOverlay)) continue;
      watch.total++;
      if (watch.kept.length < MAX_KEPT_MUTATIONS) watch.kept.push(describeMutation(change));
      else watch.dropped = true;
    }
  });
  const watch = { observer, kept: /** @type {object[]} */ ([]), total: 0, dropped: false };
  const old = { attributeOldValue: attributes, characterDataOldValue: characterData };
  observer.observe(element, { attributes, childList, subtree, characterData, ...old });
  const watchId = `mut_${randomName()}`;
  watches.set(watchId, watch);
  return { watchId, watching: true };
}

function randomName() {
  return crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
}

/**
 * @param {Element} _root Of the document that has the watch.
 * @param {{watchId: string, clear?: boolean}} params
 */
function readWatch(_root, { watchId, clear = true }) {
  const watch = watches.get(watchId);
  if (!watch) return noSuchWatch();
  const answer = { mutations: watch.kept, count: watch.kept.length, hasMore: watch.dropped };
  if (clear) [watch.kept, watch.dropped] = [[], false];
  return answer;
}

/**
 * @param {Element} _root
 * @param {{watchId: string}} params
 */
function stopWatch(_root, { watchId }) {
  const watch = watches.get(watchId);
  if (!watch) return noSuchWatch();
  watch.observer.disconnect();
  watches.delete(watchId);
  return { totalMutations: watch.total };
}

/** @typedef {{name: string, selector?: string, source?: string, multiple?: boolean, fields?: Wanted[]}} Wanted */

/**
 * @param {Element} root
 * @param {{fields: Wanted[], metadata?: boolean, maxChars?: number}} params
 */
function extractFields(root, { fields, metadata = false, maxChars = 20000 }) {
  let [left, truncated] = [maxChars, false];
  /** @type {(element: Element, wanted: Wanted) => unknown} */
  const read = (element, { source = 'text', fields: inner }) => {
    if (inner) return record(element, inner);
    const given = source === 'text' ? collapse(visibleText(element)) : element.getAttribute(source);
    const whole =
      given !== null && ['href', 'src'].includes(source)
        ? URL.parse(given, element.baseURI)?.href
        : given;
    if (typeof whole !== 'string') return null;
    const kept = cut(whole, left);
    [left, truncated] = [left - kept.length, truncated || kept !== whole];
    return kept;
  };
  /** @type {(within: Element, wanted: Wanted[]) => object} */
  const record = (within, wanted) =>
    Object.fromEntries(
      wanted.map((field) => {
        const found = field.selector ? selectIn(within, field.selector) : [within];
        truncated ||= field.multiple === true && found.length > MAX_LISTED;
        const values = found
          .slice(0, field.multiple ? MAX_LISTED : 1)
          .map((element) => read(element, field));
        return [field.name, field.multiple ? values : (values[0] ?? null)];
      }),
    );
  const data = record(root, fields);
  return {
    data,
    truncated,
    metadata: metadata ? { url: location.href, title: pageTitle() } : undefined,
  };
}
