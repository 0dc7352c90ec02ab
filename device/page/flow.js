// The text of a document as it is drawn. Reading, finding, waiting and verifying all start from
// this.

/**
 * Some text and the node that shows it, or else the edge of an element.
 * @typedef {{text: string, node: Node, keepsSpaces: boolean} | {edge: 'inline' | 'box' | 'line' | 'paragraph'}} Piece
 */

/** What is written inside these is not drawn. */
const OPAQUE_TAGS = [
  'audio',
  'defs',
  'frame',
  'iframe',
  'meter',
  'progress',
  'symbol',
  'textarea',
  'video',
];
/** What may stand between two pieces of text, from the narrowest to the widest. */
const GAPS = ['', ' ', '\n', '\n\n'];

/**
 * Whether it may have something to draw, even if it is itself invisible or has no box.
 * @param {Element} element
 */
function isLaidOut(element) {
  if (element.checkVisibility()) return true;
  const { display } = getComputedStyle(element);
  return (
    display === 'contents' ||
    (display !== 'none' && canvasAround(element)?.checkVisibility() === true)
  );
}

/**
 * Returns the children that take part in drawing the element.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @returns {Node[]}
 */
function drawnChildren(element, style) {
  if (style.contentVisibility === 'hidden' || OPAQUE_TAGS.includes(element.localName)) return [];
  // Other words in a canvas are mostly for browsers that have none.
  if (element.localName === 'canvas' && !element.querySelector('table, [role]')) return [];
  if (element instanceof HTMLDetailsElement && !element.open)
    return [...element.querySelectorAll(':scope > summary')];
  const showsText = style.visibility === 'visible' && style.fontSize !== '0px';
  const children = childrenOf(element).filter((child) => {
    if (!(child instanceof Element)) return child instanceof Text && showsText;
    return !isOverlay(child) && isLaidOut(child) && !isFadedOut(child);
  });
  return inDrawnOrder(children, style);
}

/**
 * A grid that is sorted may only move its rows, and leave them as they were in the document.
 * @param {Node[]} children
 * @param {CSSStyleDeclaration} style Their parent's.
 */
function inDrawnOrder(children, style) {
  const elements = children.filter((child) => child instanceof Element);
  if (elements.length < 2 || children.some((child) => child instanceof Text && child.data.trim()))
    return children;
  const isFlexible = /flex|grid/.test(style.display);
  const isMoved =
    isFlexible &&
    (style.flexDirection.endsWith('reverse') ||
      elements.some((it) => getComputedStyle(it).order !== '0'));
  if (!isMoved && !elements.every((it) => getComputedStyle(it).position === 'absolute'))
    return children;
  const placed = elements.map((element) => ({ element, box: element.getBoundingClientRect() }));
  const across = style.direction === 'rtl' ? -1 : 1;
  placed.sort(({ box: one }, { box: other }) => {
    const isSameRow = one.top < other.bottom - 2 && other.top < one.bottom - 2;
    return isSameRow ? across * (one.left - other.left) : one.top - other.top;
  });
  return placed.map(({ element }) => element);
}

/** Returns each drawn node's place in the order in which a person reads the page. */
function readingOrder() {
  /** @type {Map<Node, number>} */
  const order = new Map();
  /** @param {Node} node */
  const visit = (node) => {
    order.set(node, order.size);
    if (node instanceof Element)
      inDrawnOrder(childrenOf(node), getComputedStyle(node)).forEach(visit);
  };
  visit(document.documentElement);
  return order;
}

/**
 * The text of an element that is not drawn from its children: a frame, a closed drop-down, or an
 * `input` button.
 * @param {Element} element
 * @returns {string | undefined}
 */
function builtInText(element) {
  if (isFrame(element)) {
    const answer = answerOf(element);
    return typeof answer === 'string' ? answer : '';
  }
  // A page that draws a drop-down of its own keeps the real one as a dot.
  if (element instanceof HTMLSelectElement && isDot(element)) return '';
  if (element instanceof HTMLSelectElement && !element.multiple && element.size <= 1) {
    return element.selectedOptions[0]?.label ?? '';
  }
  return element instanceof HTMLInputElement ? captionOf(element) : undefined;
}

/**
 * @param {string} text
 * @param {CSSStyleDeclaration} style
 */
function transformed(text, { textTransform }) {
  if (textTransform === 'uppercase') return text.toUpperCase();
  if (textTransform === 'lowercase') return text.toLowerCase();
  return textTransform === 'capitalize'
    ? text.replace(/(?<![\p{L}\p{N}'’])\p{L}/gu, (it) => it.toUpperCase())
    : text;
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function edgeOf(element, { display }) {
  if (element.localName === 'p') return 'paragraph';
  if (isFrame(element)) return 'line';
  if (['inline', 'contents', 'ruby', 'ruby-text'].includes(display)) return 'inline';
  // A word whose letters are animated has a box for each.
  if (
    display === 'inline-block' &&
    element.textContent?.length === 1 &&
    LETTER.test(element.textContent)
  )
    return 'inline';
  return display.startsWith('inline') || display === 'table-cell' ? 'box' : 'line';
}

/**
 * @param {Element} root
 * @param {(element: Element) => boolean} [leaveOut]
 * @returns {Piece[]}
 */
function flowOf(root, leaveOut) {
  /** @type {Piece[]} */
  const pieces = [];
  /** @param {Element} element */
  const visit = (element) => {
    const style = getComputedStyle(element);
    const [edge, builtIn] = [{ edge: edgeOf(element, style) }, builtInText(element)];
    if (element.localName === 'br') pieces.push({ text: '\n', node: element, keepsSpaces: true });
    if (element !== root && style.display === 'table-cell' && element.previousElementSibling) {
      pieces.push({ text: '\t', node: element, keepsSpaces: true });
    }
    pieces.push(/** @type {Piece} */ (edge));
    if (builtIn && style.visibility === 'visible') {
      const text = isFrame(element) ? builtIn : ` ${transformed(builtIn, style)} `;
      pieces.push({ text, node: element, keepsSpaces: isFrame(element) });
    }
    for (const child of builtIn === undefined ? drawnChildren(element, style) : []) {
      if (child instanceof Text) {
        const keepsSpaces = style.whiteSpaceCollapse !== 'collapse';
        pieces.push({ text: transformed(child.data, style), node: child, keepsSpaces });
      } else if (child instanceof Element && !leaveOut?.(child)) {
        visit(child);
      }
    }
    pieces.push(/** @type {Piece} */ (edge));
  };
  visit(root);
  return pieces;
}

/**
 * The element's text with its line breaks. One that is not drawn at all, such as `title`, gives
 * what is written in it.
 * @param {Element} element
 * @param {(element: Element) => boolean} [leaveOut]
 */
function visibleText(element, leaveOut) {
  if (!element.checkVisibility() && !isRendered(element)) return element.textContent ?? '';
  let [text, gap, endsInBreak] = ['', 0, true];
  for (const piece of flowOf(element, leaveOut)) {
    if ('edge' in piece) {
      gap = Math.max(gap, { inline: 0, box: 1, line: 2, paragraph: 3 }[piece.edge]);
      continue;
    }
    const spaced = (
      piece.keepsSpaces ? piece.text : piece.text.replace(/[ \t\n\r\f]+/g, ' ')
    ).replace(NO_WIDTH, '');
    const words = piece.keepsSpaces ? spaced : spaced.replace(/^ | $/g, '');
    if (!piece.keepsSpaces && spaced.startsWith(' ')) gap = Math.max(gap, 1);
    if (!words) continue;
    const isAtBreak = endsInBreak || /^[\t\n]/.test(words);
    text += (text === '' || (gap === 1 && isAtBreak) ? '' : GAPS[gap]) + words;
    [gap, endsInBreak] = [
      !piece.keepsSpaces && spaced.endsWith(' ') ? 1 : 0,
      '\t\n'.includes(words.slice(-1)),
    ];
  }
  return text;
}

/**
 * Returns the document's own text, folded and with its edges marked, and where each node's part of
 * it starts.
 * @param {(element: Element) => boolean} [leaveOut]
 */
function foldedPage(leaveOut) {
  const root = document.body ?? document.documentElement;
  /** @type {{start: number, node: Node}[]} */
  const starts = [];
  let text = '';
  for (const piece of root && isLaidOut(root) ? flowOf(root, leaveOut) : []) {
    if ('edge' in piece) {
      text += { inline: INLINE_EDGE, box: BOX_EDGE, line: '\n', paragraph: '\n' }[piece.edge];
    } else {
      starts.push({ start: text.length, node: piece.node });
      text += piece.keepsSpaces ? piece.text.split('\n').map(fold).join('\n') : fold(piece.text);
    }
  }
  return { text, starts };
}

/**
 * Whether the page or one of its frames shows these words, and not merely as a part of longer ones.
 * If they are still transparent, it scrolls to them, so that a later look tells whether they fade
 * in.
 * @param {{text: string}} params
 */
function showsWords({ text }) {
  const phrase = new Phrase(text);
  const isHere = phrase
    .placesIn(foldedPage(isTransparent).text)
    .some(({ fit }) => fit === FIT.words);
  if (isHere || Object.values(around.answers).includes(true)) return true;
  const ahead = shownAs(phrase).find(({ fit }) => fit !== FIT.part);
  if (ahead) elementOf(ahead.node).scrollIntoView({ block: 'center', behavior: 'instant' });
  return false;
}
