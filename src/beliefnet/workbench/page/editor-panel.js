// The Edit panel: the name, states, parents and CPT kind of the selected variable.

import * as actions from "./actions.js";
import {
  createAlert,
  createElement,
  createHint,
  createRemoveButton,
  createSelect,
  getElement,
  replaceContent,
} from "./dom.js";
import { createParameterEditor, getLastSubmittedVariable } from "./parameter-editor.js";
import { getParents, state, watchState } from "./state.js";

const KIND_LABELS = {
  table: "Table",
  noisy_or: "Noisy-OR",
  noisy_and: "Noisy-AND",
  noisy_max: "Noisy-MAX",
};

let renderedVariable;

/**
 * Create a section of the form. `createContent` receives a function that takes the promise of an
 * edit, and displays its error in this section if it rejects.
 */
function createSection(title, createContent) {
  const errorElement = createAlert();
  const catchError = (promise) =>
    promise.catch((error) => (errorElement.textContent = error.message));
  return [title && createElement("h3", {}, title), createContent(catchError), errorElement];
}

function createTextInput(label, value, onChange, attributes = {}) {
  const onchange = (event) => onChange(event.target.value.trim());
  return createElement("input", {
    "aria-label": label,
    value,
    autocomplete: "off",
    onchange,
    ...attributes,
  });
}

const createStatesSection = ({ states }) =>
  createSection("States", (catchError) => {
    const changeStates = (transform) => catchError(actions.changeStates(transform));
    return [
      states.map((label, index) =>
        createElement(
          "div",
          { class: "form-row" },
          createTextInput(`State ${index + 1}`, label, (text) =>
            changeStates((pairs) => pairs.with(index, [text, index])),
          ),
          states.length > 1 &&
            createRemoveButton(`Remove state ${label}`, () =>
              changeStates((pairs) => pairs.toSpliced(index, 1)),
            ),
        ),
      ),
      createElement(
        "div",
        { class: "form-row" },
        createTextInput(
          "Add a state",
          "",
          (text) => text && changeStates((pairs) => [...pairs, [text, -1]]),
          { placeholder: "Add a state" },
        ),
      ),
    ];
  });

const createParentsSection = (variable) =>
  createSection("Parents", (catchError) => [
    createElement(
      "div",
      { class: "chips" },
      getParents(variable).map((parent) =>
        createElement(
          "span",
          { class: "chip" },
          parent,
          createRemoveButton(`Remove parent ${parent}`, () =>
            catchError(actions.removeParent(parent)),
          ),
        ),
      ),
    ),
    createElement(
      "div",
      { class: "form-row" },
      createTextInput(
        "Add a parent",
        "",
        (text) => text && catchError(actions.addParent(text, variable.name)),
        { placeholder: "Add a parent", list: "variables" },
      ),
    ),
  ]);

const createKindSection = ({ kind, states }) =>
  createSection("Probabilities", (catchError) => {
    const options = Object.entries({
      [kind]: kind[0].toUpperCase() + kind.slice(1),
      ...KIND_LABELS,
    }).filter(([option]) => states.length === 2 || !["noisy_or", "noisy_and"].includes(option));
    return createSelect("Kind of distribution", options, kind, (newKind) =>
      catchError(actions.changeKind(newKind)),
    );
  });

function renderPanel() {
  const variable = state.tab === "editor" ? state.variables.get(state.selected) : undefined;
  // Rebuilding the form after the server accepts its parameters would interrupt typing.
  const isUpToDate =
    variable &&
    renderedVariable &&
    (variable === renderedVariable || variable === getLastSubmittedVariable());
  renderedVariable = variable;
  if (isUpToDate) return;
  if (!variable)
    return replaceContent(
      getElement("editor"),
      createHint("Click a variable's name to edit it, or double-click the canvas to add one."),
    );
  replaceContent(
    getElement("editor"),
    createSection("", (catchError) =>
      createElement(
        "h2",
        { class: "form-row" },
        createTextInput("Name", variable.name, (text) => catchError(actions.renameVariable(text))),
      ),
    ),
    createStatesSection(variable),
    createParentsSection(variable),
    createKindSection(variable),
    createParameterEditor(variable),
    createSection("", (catchError) =>
      createElement(
        "button",
        { class: "outlined danger", onclick: () => catchError(actions.removeVariable()) },
        "Delete variable",
      ),
    ),
  );
}

watchState(["version", "selected", "tab"], renderPanel);
