// Keeps a swipe from being taken for another gesture, and notices one that could not do what it was
// meant to.

/** The browser makes these events of a finger that moves too little or too slowly. */
const TAP_EVENTS = ['mousedown', 'mouseup', 'click', 'dblclick', 'contextmenu', 'selectstart'];
const EFFECT_EVENTS = ['scroll', 'input', 'drop'];

/** @type {{over: AbortController, changes: MutationObserver, hadEffect: boolean, dragged?: Element} | undefined} */
let swipe;

/**
 * @param {Point | null} from
 * @param {number} guardMs
 */
function guardSwipe(from, guardMs) {
  endSwipe();
  const over = new AbortController();
  const options = {
    capture: true,
    signal: AbortSignal.any([over.signal, AbortSignal.timeout(guardMs)]),
  };
  const noteEffect = () => swipe && (swipe.hadEffect = true);
  /** @param {Event} event */
  const refuse = (event) => {
    if (!event.isTrusted) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  for (const type of TAP_EVENTS) addEventListener(type, refuse, options);
  for (const type of EFFECT_EVENTS) addEventListener(type, noteEffect, options);
  const dragged = nearest(from && elementAt(from), (it) => it.getAttribute('draggable') === 'true');
  const changes = new MutationObserver(noteEffect);
  if (dragged)
    changes.observe(parentOf(dragged) ?? dragged, {
      subtree: true,
      childList: true,
      attributes: true,
    });
  swipe = { over, changes, hadEffect: false, dragged };
  return null;
}

function endSwipe() {
  swipe?.over.abort();
  swipe?.changes.disconnect();
  swipe = undefined;
}

async function finishSwipe() {
  await scrollingEnds();
  const unmoved = swipe?.hadEffect ? undefined : swipe?.dragged;
  endSwipe();
  if (!unmoved) return null;
  const message = `nothing happened: ${mention(unmoved)} is dragged with a mouse, and a swipe is a finger; drag it in the live view`;
  return problem('WEBVIEW_ERROR', message, { element: describe(unmoved) });
}
