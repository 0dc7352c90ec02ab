// The window: its measures, its frames and its address.

/** Frames without a scroll event that count as rest, and the most to wait for that. */
const QUIET_FRAMES = 3;
const MAX_SCROLL_FRAMES = 60;

function measureView() {
  const content = document.scrollingElement ?? document.documentElement;
  return {
    width: innerWidth,
    height: innerHeight,
    scrollX,
    scrollY,
    contentWidth: Math.max(content?.scrollWidth ?? 0, innerWidth),
    contentHeight: Math.max(content?.scrollHeight ?? 0, innerHeight),
    devicePixelRatio,
  };
}

/** @returns {Promise<null>} */
function nextFrame() {
  return new Promise((resolve) => requestAnimationFrame(() => resolve(null)));
}

/** The browser acknowledges a turn of the wheel before the page has moved. */
async function scrollingEnds() {
  let quiet = 0;
  const moved = () => (quiet = 0);
  addEventListener('scroll', moved, { capture: true });
  for (let frame = 0; frame < MAX_SCROLL_FRAMES && quiet++ < QUIET_FRAMES; frame++) await nextFrame();
  removeEventListener('scroll', moved, { capture: true });
  return null;
}

/** Leaves no entry in the tab's history. */
function goBlank() {
  location.replace('about:blank');
  return null;
}
