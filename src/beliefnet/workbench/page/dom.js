// DOM helpers and shared widgets. Strings are inserted only as text nodes, so a variable or state
// name is never parsed as HTML.

const NOTIFICATION_TIMEOUT_MS = 5000;
const ERROR_NOTIFICATION_TIMEOUT_MS = 15000;

export const getElement = (id) => document.getElementById(id);

/** Create an element. `on*` attributes become event listeners, and falsy children are skipped. */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

let isPanelButtonPressed = false;
addEventListener(
  "mousedown",
  ({ button, target }) =>
    (isPanelButtonPressed = !button && Boolean(target.closest?.("aside button"))),
  true,
);
addEventListener("mouseup", () => (isPanelButtonPressed = false), true);

/** Replace the children of `container`, preserving the focus and any click in progress. */
export function replaceContent(container, ...children) {
  if (isPanelButtonPressed) {
    addEventListener("mouseup", () => setTimeout(() => replaceContent(container, ...children)), {
      once: true,
    });
    return;
  }
  const focusedLabel =
    container.contains(document.activeElement) && document.activeElement.ariaLabel;
  container.replaceChildren(...children.flat(Infinity).filter(Boolean));
  const focusTarget =
    focusedLabel && container.querySelector(`[aria-label="${CSS.escape(focusedLabel)}"]`);
  if (focusTarget) {
    focusTarget.focus({ preventScroll: true });
    focusTarget.select?.();
  }
}

export const createHint = (text) => createElement("p", { class: "muted" }, text);
export const createAlert = (text = "") =>
  createElement("p", { class: "error", role: "alert" }, text);
export const createRemoveButton = (label, onclick) =>
  createElement("button", { class: "remove", "aria-label": label, title: label, onclick }, "×");

/** Create a drop-down list. `options` are [value, text] pairs. */
export function createSelect(label, options, selectedValue, onSelect = () => {}) {
  const optionElements = options.map(([value, text]) =>
    createElement("option", { value, selected: value === selectedValue }, text),
  );
  return createElement(
    "select",
    { "aria-label": label, onchange: (event) => onSelect(event.target.value) },
    optionElements,
  );
}

/** Create a labelled value with a bar for each [start, end] interval. The bounds are in [0, 1]. */
export function createMetric(label, intervals, valueText, ...notes) {
  const bars = intervals.map(([start, end]) => {
    const bar = createElement("i", { class: end < start ? "negative" : "" });
    bar.style.left = `${100 * Math.min(start, end)}%`;
    bar.style.width = `${100 * Math.abs(end - start)}%`;
    return bar;
  });
  return createElement(
    "div",
    { class: "metric" },
    createElement("span", {}, label),
    createElement("span", { class: "meter" }, bars),
    createElement("span", { class: "number" }, valueText),
    notes.map((note) => createElement("small", {}, note)),
  );
}

/** Format with four decimals, but never round a value strictly between 0 and 1 to either. */
export function formatProbability(value) {
  if (value === 0 || value === 1) return String(value);
  return value < 1e-4 ? value.toExponential(1) : value > 0.9999 ? ">0.9999" : value.toFixed(4);
}

let notificationTimer;

/** Show `message`, a string or an Error, over the canvas until a timeout. */
export function showNotification(message) {
  const notification = getElement("notification");
  const isError = message instanceof Error;
  notification.textContent = isError ? message.message : message;
  notification.classList.toggle("failure", isError);
  clearTimeout(notificationTimer);
  notificationTimer = setTimeout(
    () => notification.replaceChildren(),
    isError ? ERROR_NOTIFICATION_TIMEOUT_MS : NOTIFICATION_TIMEOUT_MS,
  );
}
