// Rendering of variable cards. State rows are rendered only for the cards in the viewport, which
// keeps updates fast on large networks.

import { createElement, formatProbability, getElement } from "./dom.js";
import { toggleFinding } from "./findings.js";
import { state, watchState } from "./state.js";
import { getCardBox, getVisibleBox, hasOverlap } from "./viewport.js";

/** Below this scale text is illegible, so cards are rendered as solid rectangles. */
const LOW_DETAIL_THRESHOLD = 0.16;

const cards = new Map();

export const getCardElement = (name) => cards.get(name).element;

export function updateCardPosition(name, centres) {
  const { x, y, halfWidth, halfHeight } = getCardBox(name, centres);
  Object.assign(getCardElement(name).style, {
    left: `${x - halfWidth}px`,
    top: `${y - halfHeight}px`,
    height: `${2 * halfHeight}px`,
  });
}

function createCard({ name, states, details }) {
  const title = [name, details?.title, details?.comment].filter(Boolean).join("\n");
  const element = createElement(
    "div",
    { class: "card", role: "group", "aria-label": name, "data-name": name },
    createElement("button", { class: "name", title, tabindex: -1 }, name),
    createElement("span", { class: "handle", title: "Drag to another variable to add an arc" }),
  );
  getElement("cards").append(element);
  return { element, states, rows: null, isDirty: true };
}

function createStateRow(name, label, card) {
  const valueElement = createElement("span", { class: "number" });
  const button = createElement(
    "button",
    { class: "state", onclick: (event) => toggleFinding(name, label, event.shiftKey) },
    createElement("span", { class: "label" }, label),
    valueElement,
  );
  card.element.append(button);
  return { label, button, valueElement };
}

function synchronizeCards() {
  getElement("cards").style.setProperty("--card-width", `${state.version.width}px`);
  getElement("empty-message").hidden = state.variables.size > 0;
  for (const [name, card] of cards) {
    if (JSON.stringify(state.variables.get(name)?.states) === JSON.stringify(card.states)) continue;
    card.element.remove();
    cards.delete(name);
  }
  for (const [name, variable] of state.variables) {
    if (!cards.has(name)) cards.set(name, createCard(variable));
    updateCardPosition(name);
  }
}

function updateCards() {
  const findingsByName = new Map(state.findings.map((finding) => [finding.name, finding]));
  for (const [name, card] of cards) {
    card.finding = findingsByName.get(name);
    card.isDirty = true;
    const modifiers = [
      card.finding?.mark,
      state.queryError?.variables.has(name) && "conflict",
      name === state.selected && "selected",
    ];
    const className = ["card", ...modifiers].filter(Boolean).join(" ");
    if (card.element.className !== className) card.element.className = className;
  }
  renderVisibleCards();
}

function renderCard(name, card) {
  card.rows ??= card.states.map((label) => createStateRow(name, label, card));
  // Only the selected card is in the tab order; the arrow keys select the others.
  const tabIndex = name === state.selected ? 0 : -1;
  card.element.firstChild.tabIndex = tabIndex;
  for (const { label, button, valueElement } of card.rows) {
    const [posterior, prior] = [state.posterior, state.prior].map(
      (result) => result?.marginals[name]?.[label],
    );
    const [priorPercent, posteriorPercent] = [state.findings.length && prior, posterior].map(
      (probability) => 100 * probability || 0,
    );
    button.style.backgroundSize = `${priorPercent}% 2px, ${posteriorPercent}% 100%`;
    const text = typeof posterior === "number" ? formatProbability(posterior) : "–";
    if (valueElement.textContent !== text) valueElement.textContent = text;
    button.title =
      typeof prior === "number" ? `${label}\nprior ${formatProbability(prior)}` : label;
    button.ariaPressed =
      card.finding?.mark !== "soft" && Boolean(card.finding?.states.includes(label));
    button.tabIndex = tabIndex;
  }
  card.isDirty = false;
}

function renderVisibleCards() {
  if (!state.view || !state.version) return;
  const isLowDetail = state.view.scale < LOW_DETAIL_THRESHOLD;
  for (const layerId of ["cards", "arcs"])
    getElement(layerId).classList.toggle("low-detail", isLowDetail);
  if (isLowDetail) return;
  const visibleBox = getVisibleBox();
  for (const [name, card] of cards) {
    if (card.isDirty && hasOverlap(visibleBox, getCardBox(name))) renderCard(name, card);
  }
}

watchState(["version"], synchronizeCards);
watchState(["version", "posterior", "selected"], updateCards);
watchState(["view"], renderVisibleCards);
addEventListener("resize", renderVisibleCards);
