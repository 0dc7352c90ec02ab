// The 3D inspector: a model of the page in which each element is a plate, raised by its depth in
// the DOM.

const PLATE_GAP = 14;
const START_VIEW = { tilt: 20, turn: -30, zoom: 0.7, x: 0, y: 0 };

/** @type {{model: HTMLElement, mode: string, view: typeof START_VIEW} | undefined} */
let layers;

/** @param {Element} element */
function plateOf(element) {
  let depth = 0;
  for (let parent = parentOf(element); parent; parent = parentOf(parent)) depth++;
  const [rect, hue] = [rectOf(element), (depth * 37) % 360];
  const looks = `border:1px solid hsl(${hue} 70% 40%);background:hsl(${hue} 70% 85% / .6);font:11px monospace`;
  const plate = boxAt(
    rect,
    `${looks};color:#111;overflow:hidden;transform:translateZ(${depth * PLATE_GAP}px)`,
  );
  const id = element.getAttribute('id');
  const words =
    element.childElementCount === 0 ? cut(collapse(ownText(element)), MAX_QUOTED_CHARS) : '';
  plate.textContent = `<${element.localName}${id ? `#${id}` : ''}> ${words}`;
  return plate;
}

/** @param {Partial<typeof START_VIEW>} change */
function moveLayers(change) {
  if (!layers)
    return problem(
      'NOT_ACTIVE',
      'the 3D inspector is not shown; start it with `snapshot-3d-enter`',
    );
  const { tilt, turn, zoom, x, y } = Object.assign(layers.view, change);
  layers.model.style.transform = `scale(${zoom}) rotateX(${tilt}deg) rotateY(${turn}deg) translate(${x}px, ${y}px)`;
  return undefined;
}

function enterLayers() {
  if (layers)
    return problem(
      'ALREADY_ACTIVE',
      'the 3D inspector is shown already; `snapshot-3d-exit` ends it',
    );
  const plates = elementsIn(document).filter(isVisible).slice(0, MAX_VISITED).map(plateOf);
  const stage = box(
    'position:fixed;inset:0;overflow:hidden;background:#1e293b;perspective:2000px;pointer-events:auto',
  );
  const model = box('inset:0;transform-style:preserve-3d');
  model.append(...plates);
  stage.append(model);
  const shown = (layers = { model, mode: 'rotate', view: { ...START_VIEW } });
  stage.addEventListener('pointermove', ({ buttons, movementX, movementY }) => {
    const { tilt, turn, x, y } = shown.view;
    if (buttons === 0) return;
    if (shown.mode === 'rotate')
      moveLayers({ tilt: tilt - movementY / 3, turn: turn + movementX / 3 });
    else moveLayers({ x: x + movementX, y: y + movementY });
  });
  stage.addEventListener('wheel', (event) => {
    event.preventDefault();
    if (shown.mode === 'rotate') zoomLayers({ delta: -event.deltaY / 1000 });
    else moveLayers({ y: shown.view.y - event.deltaY });
  });
  moveLayers({});
  showPart('layers', stage);
  return { elements: plates.length };
}

function exitLayers() {
  layers = undefined;
  return removePart('layers');
}

function layersStatus() {
  return { active: layers !== undefined, mode: layers?.mode, zoom: layers?.view.zoom };
}

/** @param {{mode: string}} params */
function setLayersMode({ mode }) {
  if (!layers) return moveLayers({});
  if (!['rotate', 'scroll'].includes(mode))
    return problem('INVALID_MODE', '`mode` must be rotate or scroll');
  layers.mode = mode;
  return { mode };
}

/** @param {{delta?: number, direction?: string}} params */
function zoomLayers({ delta, direction }) {
  if (!layers) return moveLayers({});
  if (delta === undefined && direction === undefined)
    return problem('MISSING_PARAM', 'give `delta` or `direction`');
  delta ??= direction === 'in' ? 0.1 : direction === 'out' ? -0.1 : undefined;
  if (delta === undefined) return problem('INVALID_DIRECTION', '`direction` must be in or out');
  return moveLayers({ zoom: Math.min(Math.max(layers.view.zoom + delta, 0.1), 4) }) ?? { delta };
}

function resetLayers() {
  return moveLayers(START_VIEW) ?? {};
}
