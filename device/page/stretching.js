// Keeps a page's layout while its viewport is stretched for a picture of the whole page.

/** @type {{heights: Map<Element, string>, height: number, left: number, top: number, pins: Animation[]} | undefined} */
let stretch;

/**
 * Chromium draws a frame from another site only while it is in the viewport. This says how high a viewport would have
 * all frames in it, or gives null if they are.
 */
function prepareStretch() {
  const elements = elementsIn(document);
  const boxes = elements.filter(isFrame).filter(isVisible).map((frame) => frame.getBoundingClientRect());
  if (boxes.every(({ top, bottom }) => top >= 0 && bottom <= innerHeight)) return null;
  const heights = new Map(elements.map((element) => [element, getComputedStyle(element).height]));
  stretch = { heights, height: innerHeight, left: scrollX, top: scrollY, pins: [] };
  return Math.ceil(Math.max(innerHeight, ...boxes.map(({ bottom }) => bottom + scrollY)));
}

/** What is sized by the viewport has grown with it. An animation holds it back, and leaves the DOM untouched. */
async function keepLayout() {
  await nextFrame();
  const grown = [...(stretch?.heights ?? [])].filter(([element, height]) => getComputedStyle(element).height !== height);
  for (const [element, height] of grown) {
    const held = { height, minHeight: height, maxHeight: height };
    stretch?.pins.push(element.animate([held, held], { fill: 'forwards' }));
  }
  scrollTo({ left: 0, top: 0, behavior: 'instant' });
  return scrollingEnds();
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
