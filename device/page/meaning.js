// Lists a page by what its elements mean: the tree of roles, what is in view, and the links.

const MAX_SHOWN = 200;
/** Roles that are named by their author alone, never by all that is in them. */
const CONTAINER_ROLES = [
  'article',
  'banner',
  'complementary',
  'contentinfo',
  'dialog',
  'form',
  'group',
  'list',
  'main',
  'navigation',
  'region',
  'row',
  'table',
];
/** With these an element asks not to be listed. */
const EMPTY_ROLES = ['', 'none', 'presentation'];

/** @typedef {{role: string, name?: string, children?: TreeNode[]}} TreeNode */

/**
 * The nodes within an element, to any depth. It stops at one more than a tree may have.
 * @param {Element} root
 * @param {boolean} interactableOnly
 * @returns {TreeNode[]}
 */
function nodesWithin(root, interactableOnly) {
  let count = 0;
  /** @type {(parent: Element) => TreeNode[]} */
  const nodesIn = (parent) =>
    answerOf(parent) ?? inDrawnOrder(childrenOf(parent), getComputedStyle(parent)).flatMap(nodeOf);
  /** @type {(element: Node) => TreeNode[]} */
  const nodeOf = (element) => {
    if (!(element instanceof Element) || isAriaHidden(element) || count > MAX_VISITED) return [];
    const role = fullRoleOf(element);
    // What is hidden by `visibility` may have children that are not.
    if (!isExposed(element))
      return element.checkVisibility() || element.localName === 'optgroup' ? nodesIn(element) : [];
    if (EMPTY_ROLES.includes(role) || (interactableOnly && !isInteractable(element)))
      return nodesIn(element);
    count++;
    const name = CONTAINER_ROLES.includes(role) ? labelsOf(element).find(Boolean) : nameOf(element);
    const optionName = element instanceof HTMLOptionElement ? element.label : undefined;
    const named = { role, name: cut(collapse(optionName ?? name), MAX_NAME_CHARS) || undefined };
    return [{ ...named, ...statesOf(element), children: nodesIn(element) }];
  };
  return isEditor(root) ? nodeOf(root) : nodesIn(root);
}

/** @param {{interactableOnly?: boolean}} params */
function frameTree({ interactableOnly = false }) {
  return nodesWithin(document.body ?? document.documentElement, interactableOnly);
}

/**
 * @param {Element} root
 * @param {{maxDepth?: number, interactableOnly?: boolean}} params
 */
function readTree(root, { maxDepth = 5, interactableOnly = false }) {
  let [nodeCount, truncated] = [1, false];
  /** @type {(nodes: TreeNode[], depth: number) => TreeNode[]} */
  const bounded = (nodes, depth) =>
    nodes.flatMap((node) => {
      if (depth > maxDepth || nodeCount >= MAX_VISITED) {
        truncated = true;
        return [];
      }
      nodeCount++;
      const children = bounded(node.children ?? [], depth + 1);
      return [{ ...node, children: children.length > 0 ? children : undefined }];
    });
  const own =
    root === document.body
      ? { role: 'WebArea', name: pageTitle() }
      : { role: fullRoleOf(root) || 'generic' };
  return {
    tree: { ...own, children: bounded(nodesWithin(root, interactableOnly), 1) },
    nodeCount,
    truncated,
  };
}

/**
 * Whether it is visible and can be used or, unless only such are wanted, says something.
 * @param {Element} element
 * @param {boolean} interactableOnly
 */
function isNotable(element, interactableOnly) {
  const speaks = () =>
    element.localName === 'img' ||
    [...element.childNodes].some((it) => it instanceof Text && it.data.trim());
  return (
    (isInteractable(element) || (!interactableOnly && speaks())) && isVisible(drawnAs(element))
  );
}

/**
 * The element, or the label that is drawn in place of it.
 * @param {Element} element
 */
function drawnAs(element) {
  return (
    (isRestylable(element) && !isVisible(element) && labelElements(element).find(isVisible)) ||
    element
  );
}

/** @param {{interactableOnly?: boolean, includeText?: boolean}} params */
function visibleEntries({ interactableOnly = false, includeText = true }) {
  return listAcrossFrames((element) => {
    if (!isNotable(element, interactableOnly) || !isInView(drawnAs(element))) return undefined;
    const { tag, selector, text, name } = describe(element);
    const [role, interactable] = [fullRoleOf(element) || undefined, isInteractable(element)];
    const place = {
      tag,
      selector,
      text: includeText ? text || name : undefined,
      rect: rectOf(drawnAs(element)),
    };
    const seen = { ...place, role, interactable, ...flagsOf(element) };
    if (!element.matches(FIELDS)) return seen;
    const [given, placeholder] = ['name', 'placeholder'].map(
      (key) => element.getAttribute(key) ?? undefined,
    );
    return { ...seen, type: typeOf(element), name: given, placeholder, value: heldValue(element) };
  }, MAX_SHOWN);
}

/** @param {Parameters<typeof visibleEntries>[0]} params */
function listVisible(params) {
  const elements = visibleEntries(params);
  return {
    viewport: { width: innerWidth, height: innerHeight, scrollX, scrollY },
    elements,
    count: elements.length,
  };
}

function linkEntries() {
  return listAcrossFrames((link) => {
    if (!(link instanceof HTMLAnchorElement) || !link.href) return undefined;
    return { href: cut(link.href, MAX_URL_CHARS), text: cut(nameOf(link), MAX_NAME_CHARS) };
  }, MAX_SHOWN);
}

function listLinks() {
  const links = linkEntries();
  return { links, count: links.length };
}
