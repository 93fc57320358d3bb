// The Analyse panel: evidence impact, value of information and parameter sensitivity for one state
// of the selected variable.

import { coalesceCalls, fetchResult } from "./api.js";
import {
  createAlert,
  createElement,
  createHint,
  createMetric,
  createSelect,
  formatProbability,
  getElement,
  replaceContent,
} from "./dom.js";
import { createQueryFields } from "./findings.js";
import { createVariableLink } from "./gestures.js";
import { createArcKey, state, updateState, watchState } from "./state.js";

const MAX_ROWS = 6;
const SENSITIVITY_SPREAD = 0.1;

/** The label of the state to analyse, by variable name. */
const targetStates = new Map();

const formatEffect = (value) =>
  value ? (value < 0 ? "−" : "+") + formatProbability(Math.abs(value)) : "0";
/** Return the maximum magnitude of `values`, or 1 if that is 0. */
const computeScale = (values) => Math.max(...values.map(Math.abs)) || 1;

/** Return the arc keys of a path such as `A -> B <- C`. */
function parsePathArcs(path) {
  const tokens = path.split(/ (->|<-) /);
  return tokens.flatMap((token, index) => {
    const [previous, next] = [tokens[index - 1], tokens[index + 1]];
    return index % 2
      ? [token === "->" ? createArcKey(previous, next) : createArcKey(next, previous)]
      : [];
  });
}

function createEffectList({ rows }) {
  const scale = 2 * computeScale(rows.map((row) => row.effect));
  const items = rows.map(({ finding, effect, reasoning, paths }) => {
    const notes = paths
      .slice(0, 2)
      .map((path) => path.replaceAll(" -> ", " → ").replaceAll(" <- ", " ← "));
    const label = [
      finding,
      createElement("span", { class: "muted" }, paths.length ? ` ${reasoning}` : " no active path"),
    ];
    return createMetric(label, [[0.5, 0.5 + effect / scale]], formatEffect(effect), ...notes);
  });
  return items.length ? items : createHint("Nothing is observed yet.");
}

function createObservationList({ rows }) {
  const scale = computeScale(rows.map((row) => row.information));
  const items = rows
    .filter((row) => row.information > 0)
    .map(({ variable, information }) =>
      createMetric(
        createVariableLink(variable),
        [[0, information / scale]],
        formatProbability(information),
      ),
    );
  return items.length ? items : createHint("No observation would change it.");
}

function createParameterList({ rows, posterior }) {
  const scale =
    2 * computeScale(rows.flatMap(({ low, high }) => [low - posterior, high - posterior]));
  const items = rows
    .filter(({ low, high }) => low < high)
    .map(({ variable, state: label, given, low, high }) => {
      const intervals = [low, high].map((bound) => [0.5, 0.5 + (bound - posterior) / scale]);
      return createMetric(
        createVariableLink(variable, `${variable}=${label}`),
        intervals,
        formatProbability(high - low),
        ...(given ? [`given ${given}`] : []),
      );
    });
  return items.length ? items : createHint("No parameter would change it.");
}

const createSection = (heading, title, createList, result) => [
  createElement("h3", { title }, heading),
  result instanceof Error ? createAlert(result.message) : createList(result),
];

const renderPanel = coalesceCalls(async (isStale) => {
  const { selected: target, posterior, prior } = state;
  const { network } = state.version;
  const panel = getElement("insight");
  const states = state.variables.get(target)?.states ?? [];
  const label = states.includes(targetStates.get(target)) ? targetStates.get(target) : states[0];
  const probability = posterior?.marginals[target]?.[label];
  if (state.tab !== "insight" || typeof probability !== "number") {
    updateState({ activeArcs: new Set() });
    const hintText =
      target === null
        ? "Click a variable's name to see why its belief moved, what to observe next, and which numbers matter."
        : "There are no beliefs to analyse.";
    return replaceContent(panel, createHint(hintText));
  }
  const selectTargetState = (value) => {
    targetStates.set(target, value);
    renderPanel();
  };
  const priorText =
    state.findings.length > 0 &&
    prior &&
    `from a prior of ${formatProbability(prior.marginals[target][label])}`;
  const options = states.map((value) => [value, value]);
  const header = [
    createElement(
      "h2",
      {},
      target,
      createSelect("State to analyse", options, label, selectTargetState),
    ),
    createElement(
      "p",
      { class: "summary muted" },
      createElement("strong", {}, formatProbability(probability)),
      priorText,
    ),
  ];
  if (panel.dataset.target !== target) replaceContent(panel, header);
  panel.dataset.target = target;

  const fetchAnalysis = (path, fields) =>
    fetchResult(path, network, { ...createQueryFields(), ...fields }).catch((error) => error);
  const [effects, observations, sensitivity] = await Promise.all([
    fetchAnalysis("why", { target, state: label }),
    fetchAnalysis("observations", { target, top: MAX_ROWS }),
    fetchAnalysis("sensitivity", {
      event: { [target]: label },
      spread: SENSITIVITY_SPREAD,
      top: MAX_ROWS,
    }),
  ]);
  if (isStale()) return;
  updateState({
    activeArcs: new Set(effects.rows?.flatMap((row) => row.paths).flatMap(parsePathArcs)),
  });
  replaceContent(
    panel,
    header,
    createSection(
      "Effect of each finding",
      "The belief, less what it would be without the finding",
      createEffectList,
      effects,
    ),
    createSection(
      "Best next observation",
      "The expected information about the target, in bits",
      createObservationList,
      observations,
    ),
    createSection(
      "Most influential parameters",
      "How far the belief swings when a parameter moves by a tenth",
      createParameterList,
      sensitivity,
    ),
  );
});

watchState(["posterior", "selected", "tab"], renderPanel);
