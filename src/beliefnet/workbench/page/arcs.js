// Rendering of arcs. An arc follows the server's route, or is straight if one of its cards moved.

import { getElement } from "./dom.js";
import { isIntervention } from "./findings.js";
import { createArcKey, getParents, state, watchState } from "./state.js";
import { getCardBox } from "./viewport.js";

const layer = getElement("arcs");
let arcs = [];

export function appendPath() {
  return layer.appendChild(document.createElementNS(layer.namespaceURI, "path"));
}

/** Return the SVG path data of an arrow from the border of the box `tail` to that of `head`. */
export function computeStraightRoute(tail, head) {
  const length = Math.hypot(head.x - tail.x, head.y - tail.y);
  if (!length) return "";
  const [dx, dy] = [(head.x - tail.x) / length, (head.y - tail.y) / length];
  const getBorderDistance = ({ halfWidth, halfHeight }) =>
    halfWidth && Math.min(halfWidth / Math.abs(dx), halfHeight / Math.abs(dy));
  const formatPoint = (distance, normalOffset = 0) =>
    `${tail.x + distance * dx + normalOffset * dy} ${tail.y + distance * dy - normalOffset * dx}`;
  const tipDistance = length - getBorderDistance(head);
  const tip = formatPoint(tipDistance);
  const line = `M${formatPoint(getBorderDistance(tail))}L${tip}`;
  return `${line}M${formatPoint(tipDistance - 7, 4)}L${tip} ${formatPoint(tipDistance - 7, -4)}`;
}

/** Redraw the arcs of a card that is being dragged. */
export function redrawIncidentArcs(name, centres) {
  for (const { parent, child, path } of arcs) {
    if (parent === name || child === name)
      path.setAttribute(
        "d",
        computeStraightRoute(getCardBox(parent, centres), getCardBox(child, centres)),
      );
  }
}

function renderArcs() {
  layer.replaceChildren();
  arcs = [...state.variables].flatMap(([child, variable]) =>
    getParents(variable).map((parent) => {
      const [key, path] = [createArcKey(parent, child), appendPath()];
      path.setAttribute(
        "d",
        state.version.routes.get(key) ??
          computeStraightRoute(getCardBox(parent), getCardBox(child)),
      );
      return { parent, child, key, path };
    }),
  );
}

function updateArcClasses() {
  const intervenedNames = new Set(state.findings.filter(isIntervention).map(({ name }) => name));
  for (const { parent, child, key, path } of arcs) {
    const isIncident = parent === state.selected || child === state.selected;
    const className = intervenedNames.has(child)
      ? "cut"
      : state.activeArcs.has(key)
        ? "active"
        : isIncident
          ? "incident"
          : "";
    if (className === (path.getAttribute("class") ?? "")) continue;
    path.setAttribute("class", className);
    // Bundled arcs overlap, so a highlighted arc must be painted last, and a cut arc first.
    if (className === "cut") layer.prepend(path);
    else if (className) layer.append(path);
  }
}

watchState(["version"], renderArcs);
watchState(["version", "findings", "selected", "activeArcs"], updateArcClasses);
