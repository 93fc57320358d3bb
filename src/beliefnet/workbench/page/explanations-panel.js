// The Explain panel: the most probable explanations of the evidence.

import { coalesceCalls, fetchResult } from "./api.js";
import {
  createAlert,
  createElement,
  createHint,
  createMetric,
  formatProbability,
  getElement,
  replaceContent,
} from "./dom.js";
import { createQueryFields } from "./findings.js";
import { focusVariable } from "./gestures.js";
import { state, watchState } from "./state.js";

const EXPLANATION_COUNT = 5;
const MAX_CHIPS = 24;

function createAssignmentChips(pairs) {
  const chips = pairs
    .slice(0, MAX_CHIPS)
    .map(([name, label]) =>
      createElement(
        "button",
        { class: "chip", onclick: () => focusVariable(name) },
        `${name} = ${label}`,
      ),
    );
  return createElement(
    "div",
    { class: "chips" },
    chips,
    pairs.length > MAX_CHIPS && createHint(`and ${pairs.length - MAX_CHIPS} more`),
  );
}

/**
 * Create a list item. The best explanation lists its unobserved states, and each other one its
 * differences from the best, in ascending order of prior probability.
 */
function createExplanationItem(explanation, rank, [bestExplanation]) {
  const observedNames = new Set(
    state.findings.filter(({ states }) => states?.length === 1).map(({ name }) => name),
  );
  const getPrior = ([name, label]) => state.prior?.marginals[name]?.[label] ?? 0;
  const pairs = Object.entries(explanation.assignment)
    .filter(([name, label]) =>
      rank ? label !== bestExplanation.assignment[name] : !observedNames.has(name),
    )
    .sort((first, second) => getPrior(first) - getPrior(second));
  const title =
    (rank ? `${rank + 1}. As the first, but` : "1. Most probable") +
    (explanation.exact ? "" : " (not proved)");
  const probabilityRatio = Math.exp(explanation.log_probability - bestExplanation.log_probability);
  return createElement(
    "li",
    {},
    createMetric(
      title,
      [[0, probabilityRatio]],
      explanation.probability ? formatProbability(explanation.probability) : "tiny",
    ),
    createAssignmentChips(pairs),
  );
}

const renderPanel = coalesceCalls(async (isStale) => {
  if (state.tab !== "explanations") return;
  const panel = getElement("explanations");
  if (!state.posterior || !state.variables.size)
    return replaceContent(panel, createHint("There is nothing to explain."));
  const result = await fetchResult("explanations", state.version.network, {
    ...createQueryFields(),
    k: EXPLANATION_COUNT,
  }).catch((error) => error);
  if (isStale()) return;
  if (result instanceof Error) return replaceContent(panel, createAlert(result.message));
  replaceContent(
    panel,
    createHint("The likeliest states of all variables together, given the evidence."),
    createElement("ol", {}, result.explanations.map(createExplanationItem)),
  );
});

watchState(["posterior", "tab"], renderPanel);
