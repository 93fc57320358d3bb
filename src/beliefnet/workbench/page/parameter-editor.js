// The editor of a variable's parameters. Edits stay in a draft, with the validation error
// displayed, until the server accepts them.
//
// The field names of a value in `state.drafts` are part of the storage format: `draft` is the
// edited copy of the variable, and `basis` the JSON of the variable that it applies to. A draft
// that is edited as JSON has the contents of the text area in `text`.

import { changeVariable } from "./actions.js";
import { createAlert, createElement, createHint, replaceContent } from "./dom.js";
import { state, updateState } from "./state.js";
import { createNoEffectRow, isGate, replaceParameters } from "./transforms.js";

const PAGE_SIZE = 64;
const ROW_SUM_TOLERANCE = 0.01;

let lastSubmittedVariable = null;

/** Return the variable that the visible form submitted last, and therefore already displays. */
export const getLastSubmittedVariable = () => lastSubmittedVariable;

const isProbability = (value) => typeof value === "number" && value >= 0 && value <= 1;
const roundValue = (value) => (typeof value === "number" ? Number(value.toPrecision(10)) : value);

/** Create a row of inputs that mutate `values`. With two values, each sets the other to 1 - p. */
function createInputRow(rowLabels, values, columnLabels, onInput) {
  const sumCell = createElement("td", { class: "number" });
  const validateRow = () => {
    inputs.forEach((input, index) => (input.ariaInvalid = !isProbability(values[index])));
    const total = values.reduce((sum, value) => sum + Number(value), 0);
    const isSumInvalid = values.length > 1 && Math.abs(total - 1) > ROW_SUM_TOLERANCE;
    sumCell.textContent = isSumInvalid ? `Σ ${roundValue(total)}` : "";
    sumCell.classList.toggle("invalid", isSumInvalid);
  };
  const inputs = values.map((value, index) => {
    const oninput = ({ target: { value: text } }) => {
      values[index] = text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
      if (values.length === 2 && isProbability(values[index])) {
        values[1 - index] = Number((1 - values[index]).toPrecision(15));
        inputs[1 - index].value = roundValue(values[1 - index]);
      }
      validateRow();
      onInput(values);
    };
    const label = rowLabels.length
      ? `${columnLabels[index]} given ${rowLabels.join(", ")}`
      : columnLabels[index];
    return createElement("input", {
      value: roundValue(value),
      inputmode: "decimal",
      size: 6,
      "aria-label": label,
      oninput,
    });
  });
  validateRow();
  return createElement(
    "tr",
    {},
    rowLabels.map((label) => createElement("th", { scope: "row" }, label)),
    inputs.map((input) => createElement("td", {}, input)),
    sumCell,
  );
}

/** Create a table of `rowCount` rows. `createRow(index)` is called lazily, one page at a time. */
function createPaginatedTable(headings, columnLabels, rowCount, createRow) {
  const body = createElement("tbody");
  const nextPageButton = createElement("button", { class: "muted", onclick: appendPage });
  function appendPage() {
    const end = Math.min(rowCount, body.rows.length + PAGE_SIZE);
    for (let index = body.rows.length; index < end; index++) body.append(createRow(index));
    replaceContent(nextPageButton, `Show more (${rowCount - end} rows left)`);
    nextPageButton.hidden = end === rowCount;
  }
  appendPage();
  const headerRow = createElement(
    "tr",
    {},
    headings.map((text) => createElement("th", {}, text)),
    columnLabels.map((text) => createElement("th", { class: "number" }, text)),
  );
  const table = createElement("table", {}, createElement("thead", {}, headerRow), body);
  return createElement("div", { class: "table-container" }, table, nextPageButton);
}

function createTableEditor(draft, onInput) {
  const parentStates = draft.parents.map((parent) => state.variables.get(parent).states);
  draft.rows = draft.rows.map((row) => [...row]);
  return createPaginatedTable(draft.parents, draft.states, draft.rows.length, (rowIndex) => {
    let quotient = rowIndex;
    const labels = parentStates.toReversed().map((states) => {
      const label = states[quotient % states.length];
      quotient = Math.floor(quotient / states.length);
      return label;
    });
    return createInputRow(labels.reverse(), draft.rows[rowIndex], draft.states, onInput);
  });
}

function createGateEditor(draft, onInput) {
  const isNoisyMax = draft.kind === "noisy_max";
  const columnLabels = isNoisyMax
    ? draft.states
    : [draft.kind === "noisy_or" ? "causes it" : "prevents it"];
  // Each row is a label, and the object and key that hold its parameters.
  const rows = Object.entries(draft.causes).flatMap(([parent, cause]) =>
    typeof cause === "object"
      ? state.variables.get(parent).states.map((label) => [`${parent} = ${label}`, cause, label])
      : [[draft.kind === "noisy_or" ? parent : `not ${parent}`, draft.causes, parent]],
  );
  rows.push(["leak", draft, "leak"]);
  return createPaginatedTable(["Cause"], columnLabels, rows.length, (rowIndex) => {
    const [label, object, key] = rows[rowIndex];
    const effect = Object.hasOwn(object, key)
      ? object[key]
      : isNoisyMax
        ? createNoEffectRow(draft.states)
        : 0;
    return createInputRow([label], [effect].flat(), columnLabels, (values) => {
      // An assignment would fail for the key "__proto__", which is a valid name.
      Object.defineProperty(object, key, {
        value: isNoisyMax ? values : values[0],
        enumerable: true,
        configurable: true,
      });
      onInput();
    });
  });
}

/** Create a text area with the JSON definition of a CPT that is neither a table nor a gate. */
function createJsonEditor(draft, onInput) {
  const { name, kind, states, details, text, ...definition } = draft;
  const oninput = (event) => {
    draft.text = event.target.value;
    onInput();
  };
  const lines = Object.entries(definition).map(
    ([key, value]) => `"${key}": ${JSON.stringify(value).replaceAll("],[", "],\n  [")}`,
  );
  return [
    createElement(
      "textarea",
      { "aria-label": "Definition", spellcheck: "false", oninput },
      text ?? `{\n${lines.join(",\n")}\n}`,
    ),
    createHint("The definition, as in a saved file. Choose Table to edit it row by row."),
  ];
}

function convertDraftToVariable({ text, ...draft }) {
  const { name, kind, states, details } = draft;
  return replaceParameters(
    text === undefined
      ? structuredClone(draft)
      : { ...JSON.parse(text), name, kind, states, details },
    {},
  );
}

export function createParameterEditor(variable) {
  const { name } = variable;
  const errorElement = createAlert();
  const serializeVariable = () => JSON.stringify(state.variables.get(name));
  const storedDraft = state.drafts.get(name);
  const hasStoredDraft = storedDraft?.basis === serializeVariable();
  const draft = hasStoredDraft ? storedDraft.draft : structuredClone(variable);
  // The form may overwrite only the variable that it was created from, or one that it submitted.
  const expectedVariables = new WeakSet([variable]);
  lastSubmittedVariable = null;

  const saveDraft = () =>
    updateState({ drafts: state.drafts.set(name, { basis: serializeVariable(), draft }) });
  async function submitDraft() {
    let submittedJson;
    try {
      await changeVariable((currentVariable) => {
        if (!expectedVariables.has(currentVariable))
          throw new Error(`${name} was modified by another edit.`);
        submittedJson = JSON.stringify(draft);
        const newVariable = convertDraftToVariable(draft);
        expectedVariables.add(newVariable);
        if (form.isConnected) lastSubmittedVariable = newVariable;
        return newVariable;
      }, name);
    } catch (error) {
      errorElement.textContent = `Not applied. ${error.message}`;
      return;
    }
    errorElement.textContent = "";
    if (submittedJson === JSON.stringify(draft)) deleteDraft();
    else saveDraft();
  }
  function deleteDraft() {
    state.drafts.delete(name);
    updateState({ drafts: state.drafts });
  }
  function discardChanges() {
    deleteDraft();
    form.replaceWith(createParameterEditor(state.variables.get(name)));
  }

  const createEditor =
    variable.kind === "table"
      ? createTableEditor
      : isGate(variable)
        ? createGateEditor
        : createJsonEditor;
  const form = createElement(
    "div",
    { onchange: submitDraft },
    errorElement,
    createElement(
      "button",
      { class: "discard muted", onclick: discardChanges },
      "Discard these changes",
    ),
    createEditor(draft, saveDraft),
  );
  if (hasStoredDraft) submitDraft();
  return form;
}
