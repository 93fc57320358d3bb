// Panning, zooming and card geometry. A box has a centre (`x`, `y`), a `halfWidth` and a
// `halfHeight`, in graph coordinates.

import { getElement } from "./dom.js";
import { state, updateState, watchState } from "./state.js";

const MIN_SCALE = 0.01;
const MAX_SCALE = 3;
const MAX_FIT_SCALE = 1.25;
const MIN_LEGIBLE_SCALE = 0.7;
const FIT_MARGIN_PX = 64;

const canvas = getElement("canvas");

export const getCardHeight = (variable) => 36 + 22 * variable.states.length;

export function getCardBox(name, centres = state.version.centres) {
  const [x, y] = centres.get(name);
  const halfHeight = getCardHeight(state.variables.get(name)) / 2;
  return { x, y, halfWidth: state.version.width / 2, halfHeight };
}

export function getVisibleBox() {
  const { x, y, scale } = state.view;
  const [halfWidth, halfHeight] = [canvas.clientWidth / 2 / scale, canvas.clientHeight / 2 / scale];
  return { x: halfWidth - x / scale, y: halfHeight - y / scale, halfWidth, halfHeight };
}

export const hasOverlap = (first, second) =>
  Math.abs(first.x - second.x) < first.halfWidth + second.halfWidth &&
  Math.abs(first.y - second.y) < first.halfHeight + second.halfHeight;

/** Return the position of a pointer event in graph coordinates. */
export function getPointerPosition({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  const { x, y, scale } = state.view;
  return [(clientX - left - x) / scale, (clientY - top - y) / scale];
}

function centerView(x, y, scale) {
  updateState({
    view: { x: canvas.clientWidth / 2 - x * scale, y: canvas.clientHeight / 2 - y * scale, scale },
  });
}

export function zoomToFit() {
  const boxes = [...state.variables.keys()].map((name) => getCardBox(name));
  if (!boxes.length) return centerView(0, 0, 1);
  const computeBounds = (centerKey, halfSizeKey) => [
    Math.min(...boxes.map((box) => box[centerKey] - box[halfSizeKey])),
    Math.max(...boxes.map((box) => box[centerKey] + box[halfSizeKey])),
  ];
  const [left, right] = computeBounds("x", "halfWidth");
  const [top, bottom] = computeBounds("y", "halfHeight");
  const scale = Math.min(
    (canvas.clientWidth - FIT_MARGIN_PX) / (right - left),
    (canvas.clientHeight - 2 * FIT_MARGIN_PX) / (bottom - top),
  );
  centerView(
    (left + right) / 2,
    (top + bottom) / 2,
    Math.min(Math.max(scale, MIN_SCALE), MAX_FIT_SCALE),
  );
}

/** Pan and zoom, if necessary, so that a card is entirely visible and legible. */
export function revealCard(name) {
  const { x, y, halfWidth, halfHeight } = getCardBox(name);
  // Negating the card's size turns the overlap test into a containment test.
  const isVisible = hasOverlap(getVisibleBox(), {
    x,
    y,
    halfWidth: -halfWidth,
    halfHeight: -halfHeight,
  });
  if (state.view.scale < MIN_LEGIBLE_SCALE) centerView(x, y, 1);
  else if (!isVisible) centerView(x, y, state.view.scale);
}

/** Multiply the scale by `factor`. The anchor, in graph coordinates, keeps its screen position. */
export function zoomByFactor(factor, [anchorX, anchorY] = [getVisibleBox().x, getVisibleBox().y]) {
  const { x, y, scale: oldScale } = state.view;
  const scale = Math.min(Math.max(oldScale * factor, MIN_SCALE), MAX_SCALE);
  updateState({
    view: { x: x + anchorX * (oldScale - scale), y: y + anchorY * (oldScale - scale), scale },
  });
}

canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    zoomByFactor(
      Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)),
      getPointerPosition(event),
    );
  },
  { passive: false },
);

watchState(["view"], () => {
  if (!state.view) return;
  const { x, y, scale } = state.view;
  getElement("scene").style.transform =
    `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
});
