// Keeps a page's layout while its viewport is stretched for a picture of the whole page.

/** What is painted in one animation frame has been handed to the screen this many later. */
const FRAMES_TO_SCREEN = 4;

/** @type {{heights: Map<Element, string>, height: number, left: number, top: number, pins: Animation[]} | undefined} */
let stretch;

function shownFrames() {
  return elementsIn(document)
    .filter(isFrame)
    .filter(isVisible)
    .map((frame) => selectorOf(frame));
}

function prepareStretch() {
  const heights = new Map(
    elementsIn(document).map((element) => [element, getComputedStyle(element).height]),
  );
  stretch = { heights, height: innerHeight, left: scrollX, top: scrollY, pins: [] };
  return null;
}

/**
 * What is sized by the viewport has grown with it. An animation holds it back, and leaves the DOM
 * untouched.
 */
async function keepLayout() {
  while (stretch && innerHeight === stretch.height) await nextFrame();
  const grown = [...(stretch?.heights ?? [])].filter(
    ([element, height]) => getComputedStyle(element).height !== height,
  );
  for (const [element, height] of grown) {
    const held = { height, minHeight: height, maxHeight: height };
    stretch?.pins.push(element.animate([held, held], { fill: 'forwards' }));
  }
  scrollTo({ left: 0, top: 0, behavior: 'instant' });
  return scrollingEnds();
}

/**
 * A frame learns late that it has come into view. Until then it is not drawn, and has no animation
 * frames.
 */
async function beDrawn() {
  const { view } = around;
  if (view && (view.right <= view.left || view.bottom <= view.top)) return null;
  await new Promise((resolve) => {
    const observer = new IntersectionObserver((changes) => {
      if (!changes.some((change) => change.isIntersecting)) return;
      observer.disconnect();
      resolve(null);
    });
    observer.observe(document.documentElement);
  });
  for (let frame = 0; frame < FRAMES_TO_SCREEN; frame++) await new Promise(requestAnimationFrame);
  return null;
}

async function endStretch() {
  if (!stretch) return null;
  const { pins, height, left, top } = stretch;
  stretch = undefined;
  await soon(() => innerHeight === height);
  for (const pin of pins) pin.cancel();
  scrollTo({ left, top, behavior: 'instant' });
  return null;
}
