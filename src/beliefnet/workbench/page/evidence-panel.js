// The Evidence panel: the list of findings, and the forms for sentences and soft evidence.

import { fetchResult } from "./api.js";
import {
  createAlert,
  createElement,
  createRemoveButton,
  createSelect,
  formatProbability,
  getElement,
  replaceContent,
} from "./dom.js";
import { addFinding, createQueryFields, formatFinding, removeFinding } from "./findings.js";
import { createVariableLink } from "./gestures.js";
import { state, updateState, watchState } from "./state.js";

function createFindingChip(finding) {
  const text = formatFinding(finding);
  const isConflicting = state.queryError?.findings.includes(finding);
  return createElement(
    "li",
    { class: `chip ${isConflicting ? "conflict" : finding.mark}` },
    finding.sentence ? text : createVariableLink(finding.name, text),
    createRemoveButton(`Retract ${text}`, () => removeFinding(finding)),
  );
}

/** Format P(e), or its logarithm if it would underflow or, with likelihood weights, exceeds 1. */
function formatEvidenceProbability(logEvidence) {
  return logEvidence > -700 && logEvidence <= 0
    ? `P(e) = ${formatProbability(Math.exp(logEvidence))}`
    : `ln P(e) = ${logEvidence.toFixed(2)}`;
}

function renderFindings() {
  const { findings, posterior, queryError } = state;
  replaceContent(
    getElement("findings"),
    findings.length
      ? findings.map(createFindingChip)
      : createElement(
          "li",
          { class: "muted" },
          "Click a state to observe it, and again to retract it.",
        ),
  );
  getElement("clear").hidden = !findings.length;
  getElement("evidence-probability").textContent =
    posterior && findings.length ? formatEvidenceProbability(posterior.log_evidence) : "";
  getElement("query-error").textContent = queryError?.message ?? "";
}

/**
 * Add `finding` unless the server rejects it as invalid input, and return whether it was added.
 * A valid finding with probability 0 is added, and is then displayed as a conflict.
 */
async function submitFinding(finding, form) {
  const error = await fetchResult("query", state.version.network, {
    ...createQueryFields([finding]),
    targets: [],
  }).then(
    () => null,
    (error) => error,
  );
  const isValid = error?.error !== "input";
  form.querySelector(".error").textContent = isValid ? "" : error.message;
  if (isValid) addFinding(finding);
  return isValid;
}

function renderSoftEvidenceForm() {
  const variable = state.variables.get(state.selected);
  getElement("soft-evidence").hidden = !variable;
  if (!variable) return;
  const { name, states } = variable;
  const ruleSelect = createSelect("Kind of soft evidence", [
    ["likelihood", "Likelihood of each state"],
    ["jeffrey", "New distribution (Jeffrey)"],
  ]);
  const inputs = states.map(() =>
    createElement("input", { type: "number", min: 0, step: "any", required: true, value: 1 }),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    const numbers = inputs.map((input) => input.valueAsNumber);
    submitFinding({ mark: "soft", name, states, rule: ruleSelect.value, numbers }, event.target);
  };
  replaceContent(
    getElement("soft-evidence"),
    createElement("summary", {}, `Soft evidence on ${name}`),
    createElement(
      "form",
      { onsubmit },
      states.map((label, index) =>
        createElement(
          "label",
          { class: "form-row" },
          createElement("span", { class: "grow" }, label),
          inputs[index],
        ),
      ),
      createElement(
        "div",
        { class: "form-row" },
        ruleSelect,
        createElement("button", { class: "outlined" }, "Enter"),
      ),
      createAlert(),
    ),
  );
}

getElement("sentence").addEventListener("submit", async (event) => {
  event.preventDefault();
  const sentence = event.target.querySelector("input").value.trim();
  if (sentence && (await submitFinding({ mark: "observed", sentence }, event.target)))
    event.target.reset();
});
getElement("clear").addEventListener("click", () => updateState({ findings: [] }));

watchState(["findings", "posterior"], renderFindings);
watchState(["selected"], renderSoftEvidenceForm);
