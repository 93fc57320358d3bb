// The toolbar buttons, radio groups, search box and keyboard shortcuts.

import { addVariable, arrangeCards, removeVariable } from "./actions.js";
import { createElement, getElement, replaceContent, showNotification } from "./dom.js";
import { downloadNetwork, openEmptyNetwork, openFile } from "./files.js";
import { focusVariable } from "./gestures.js";
import { hasVersion, navigateHistory } from "./history.js";
import { getParents, state, updateState, watchState } from "./state.js";
import { zoomByFactor, zoomToFit } from "./viewport.js";

const ZOOM_FACTOR = 1.4;

const FORMAT_LABELS = {
  json: "beliefnet",
  bif: "BIF",
  xmlbif: "XMLBIF",
  net: "Hugin",
  xdsl: "GeNIe",
  dne: "Netica",
  dsc: "MSBN",
  uai: "UAI",
  dot: "Graphviz",
};

/** Wrap an event handler so that its errors are displayed as notifications. */
const catchErrors = (handler) => async (event) => {
  try {
    await handler(event);
  } catch (error) {
    showNotification(error);
  }
};

function toggleTheme() {
  const isDark = state.theme
    ? state.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  updateState({ theme: isDark ? "light" : "dark" });
}

/** Click handlers by element id. */
const BUTTON_HANDLERS = {
  add: () => addVariable(),
  arrange: arrangeCards,
  undo: () => navigateHistory(-1),
  redo: () => navigateHistory(1),
  new: openEmptyNetwork,
  open: () => getElement("file").click(),
  theme: toggleTheme,
  "zoom-in": () => zoomByFactor(ZOOM_FACTOR),
  "zoom-out": () => zoomByFactor(1 / ZOOM_FACTOR),
  fit: zoomToFit,
};

const SHORTCUT_HANDLERS = {
  "/": () => getElement("search").focus(),
  n: BUTTON_HANDLERS.add,
  f: zoomToFit,
  i: () => updateState({ mode: state.mode === "set" ? "observed" : "set" }),
  "+": BUTTON_HANDLERS["zoom-in"],
  "=": BUTTON_HANDLERS["zoom-in"],
  "-": BUTTON_HANDLERS["zoom-out"],
  escape: () => updateState({ selected: null }),
  delete: () => state.selected !== null && removeVariable(),
  "control z": BUTTON_HANDLERS.undo,
  "control shift z": BUTTON_HANDLERS.redo,
  "control y": BUTTON_HANDLERS.redo,
};

function handleShortcut(event) {
  if (event.altKey || event.target.matches("input:not([type=radio]), textarea, select")) return;
  const modifiers =
    event.ctrlKey || event.metaKey ? (event.shiftKey ? "control shift " : "control ") : "";
  const handler = SHORTCUT_HANDLERS[modifiers + event.key.toLowerCase()];
  if (!handler) return;
  if (event.key !== "Escape") event.preventDefault();
  return handler();
}

/** Focus the variable with the entered name, or else the first whose name or title contains it. */
function handleSearch({ target: input }) {
  const text = input.value.trim().toLowerCase();
  if (!text) return;
  const variables = [...state.variables.values()];
  const match =
    state.variables.get(input.value) ??
    variables.find(({ name }) => name.toLowerCase() === text) ??
    variables.find(({ name, details }) =>
      `${name} ${details?.title ?? ""}`.toLowerCase().includes(text),
    );
  if (!match) throw new Error(`No variable matches ${input.value}`);
  input.value = "";
  // Deferred until the Enter key event is handled, which would otherwise activate the card.
  setTimeout(() => focusVariable(match.name));
}

const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function renderHeader() {
  const { name, variables } = state.version.network;
  getElement("title").textContent = name || "Untitled";
  document.title = name ? `${name} · beliefnet` : "beliefnet";
  getElement("network-size").textContent =
    `${formatCount(variables.length, "variable")}, ${formatCount(variables.flatMap(getParents).length, "arc")}`;
  getElement("undo").disabled = !hasVersion(-1);
  getElement("redo").disabled = !hasVersion(1);
  replaceContent(
    getElement("variables"),
    variables.map((variable) => createElement("option", { value: variable.name })),
  );
}

function renderSettings() {
  for (const input of document.querySelectorAll("[type=radio]"))
    input.checked = input.value === state[input.name];
  for (const { value } of getElement("tabs").elements)
    getElement(value).hidden = value !== state.tab;
  document.documentElement.style.colorScheme = state.theme;
}

export function initializeToolbar(formats) {
  for (const [id, handler] of Object.entries(BUTTON_HANDLERS))
    getElement(id).addEventListener("click", catchErrors(handler));
  for (const id of ["mode", "tabs"])
    getElement(id).addEventListener("change", ({ target }) =>
      updateState({ [target.name]: target.value }),
    );
  addEventListener("keydown", catchErrors(handleShortcut));
  getElement("search").addEventListener("change", catchErrors(handleSearch));
  getElement("file").addEventListener(
    "change",
    catchErrors(({ target }) => openFile(target.files[0]).finally(() => (target.value = ""))),
  );
  replaceContent(
    getElement("formats"),
    formats.map((format) =>
      createElement(
        "button",
        { popovertarget: "formats", onclick: catchErrors(() => downloadNetwork(format)) },
        FORMAT_LABELS[format] ?? format,
        createElement("span", { class: "muted" }, `.${format}`),
      ),
    ),
  );
}

watchState(["version"], renderHeader);
watchState(["mode", "tab", "theme"], renderSettings);
