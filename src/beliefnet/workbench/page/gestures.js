// Pointer and arrow-key handlers of the canvas, and navigation to a variable.

import { addParent, addVariable, moveVariable } from "./actions.js";
import { appendPath, computeStraightRoute, redrawIncidentArcs } from "./arcs.js";
import { getCardElement, updateCardPosition } from "./cards.js";
import { createElement, getElement, showNotification } from "./dom.js";
import { state, updateState } from "./state.js";
import { getCardBox, getPointerPosition, revealCard } from "./viewport.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const DRAG_THRESHOLD_PX = 4;
const KEYBOARD_MOVE_DISTANCE = 20;

const canvas = getElement("canvas");
const getVariableName = (element) => element?.closest(".card")?.dataset.name;

/** Select a variable, bring its card into the viewport, and focus it. */
export function focusVariable(name) {
  updateState({ selected: name });
  revealCard(name);
  getCardElement(name).firstChild.focus({ preventScroll: true });
}

export const createVariableLink = (name, text = name) =>
  createElement("button", { class: "link", onclick: () => focusVariable(name) }, text);

/** Track the pointer until its release: a click if it stayed within the threshold, else a drop. */
function trackDrag(startEvent, { onMove, onDrop, onClick }) {
  const controller = new AbortController();
  const { signal } = controller;
  let isDragging = false;
  addEventListener(
    "pointermove",
    (event) => {
      const [dx, dy] = [event.clientX - startEvent.clientX, event.clientY - startEvent.clientY];
      isDragging ||= Math.hypot(dx, dy) > DRAG_THRESHOLD_PX;
      if (isDragging) onMove(event, dx, dy);
    },
    { signal },
  );
  for (const eventType of ["pointerup", "pointercancel"]) {
    addEventListener(
      eventType,
      (event) => {
        controller.abort();
        (isDragging ? onDrop : onClick)?.(event);
      },
      { signal },
    );
  }
}

function createPanHandlers() {
  const { x, y, scale } = state.view;
  return {
    onMove: (_, dx, dy) => updateState({ view: { x: x + dx, y: y + dy, scale } }),
    onClick: () => updateState({ selected: null }),
  };
}

function createCardDragHandlers(name) {
  const centres = new Map(state.version.centres);
  const [x, y] = centres.get(name);
  return {
    onMove(_, dx, dy) {
      centres.set(name, [x + dx / state.view.scale, y + dy / state.view.scale]);
      updateCardPosition(name, centres);
      redrawIncidentArcs(name, centres);
    },
    onDrop: () => moveVariable(name, centres.get(name)),
    onClick: () =>
      getElement("cards").matches(".low-detail")
        ? focusVariable(name)
        : updateState({ selected: name }),
  };
}

function createArcDragHandlers(parent) {
  let path;
  return {
    onMove(event) {
      const [x, y] = getPointerPosition(event);
      const route = computeStraightRoute(getCardBox(parent), { x, y, halfWidth: 0, halfHeight: 0 });
      (path ??= appendPath()).setAttribute("d", route);
    },
    onDrop(event) {
      path.remove();
      const child = getVariableName(document.elementFromPoint(event.clientX, event.clientY));
      if (child !== undefined && child !== parent) addParent(parent, child).catch(showNotification);
    },
  };
}

/** Find the nearest card in the direction [dx, dy]. Perpendicular distance has double weight. */
function findNeighbor(name, [dx, dy]) {
  const [originX, originY] = state.version.centres.get(name);
  let [nearestName, minDistance] = [name, Infinity];
  for (const [otherName, [x, y]] of state.version.centres) {
    const forwardDistance = (x - originX) * dx + (y - originY) * dy;
    const distance = forwardDistance + 2 * Math.abs((x - originX) * dy - (y - originY) * dx);
    if (forwardDistance > 1 && distance < minDistance)
      [nearestName, minDistance] = [otherName, distance];
  }
  return nearestName;
}

canvas.addEventListener("pointerdown", (event) => {
  if (event.button || event.target.closest(".state")) return;
  const name = getVariableName(event.target);
  if (name === undefined) trackDrag(event, createPanHandlers());
  else if (event.target.matches(".handle")) trackDrag(event, createArcDragHandlers(name));
  else trackDrag(event, createCardDragHandlers(name));
});

canvas.addEventListener("dblclick", (event) => {
  if (getVariableName(event.target) === undefined)
    addVariable(getPointerPosition(event)).catch(showNotification);
  else if (!event.target.closest(".state")) updateState({ tab: "editor" });
});

canvas.addEventListener("keydown", (event) => {
  const direction = DIRECTIONS[event.key];
  if (!direction || !state.variables.size) return;
  event.preventDefault();
  const name = state.selected;
  if (name === null) focusVariable(state.variables.keys().next().value);
  else if (!event.shiftKey) focusVariable(findNeighbor(name, direction));
  else
    moveVariable(
      name,
      state.version.centres
        .get(name)
        .map((value, axis) => value + KEYBOARD_MOVE_DISTANCE * direction[axis]),
    );
});
