// The list of findings, and the query that updates the marginals when it changes.
//
// The field names of a finding are part of the storage format. Its `mark` is its type:
//
//   "observed"  `name` and the allowed `states`, or else a `sentence`
//   "set"       an intervention: `name`, and `states` with one element
//   "soft"      `name`, `rule` ("likelihood" or "jeffrey"), `states`, and weights in `numbers`

import { coalesceCalls, fetchResult } from "./api.js";
import { state, updateState, watchState } from "./state.js";

export const isIntervention = (finding) => finding.mark === "set";

/** Return whether `variables` still has the variable and states that a finding refers to. */
export function isApplicable({ name, states, mark }, variables) {
  if (name === undefined) return true;
  const variableStates = variables.get(name)?.states ?? [];
  return (
    states.every((label) => variableStates.includes(label)) &&
    (mark !== "soft" || variableStates.length === states.length)
  );
}

export const removeFinding = (finding) =>
  updateState({ findings: state.findings.filter((other) => other !== finding) });

/** Add a finding, replacing any previous one on the same variable. */
export function addFinding(finding) {
  const otherFindings = state.findings.filter(
    ({ name }) => name === undefined || name !== finding.name,
  );
  updateState({ findings: [...otherFindings, finding] });
}

/**
 * Observe or set a state, according to the mode, or retract that finding. If `isMultiSelect`,
 * toggle the state in the set of allowed states instead.
 */
export function toggleFinding(name, label, isMultiSelect) {
  const oldFinding = state.findings.find((finding) => finding.name === name);
  const oldStates = oldFinding?.mark === state.mode ? oldFinding.states : [];
  let states = oldStates.length === 1 && oldStates[0] === label ? [] : [label];
  if (isMultiSelect && state.mode === "observed") {
    states = oldStates.includes(label)
      ? oldStates.filter((other) => other !== label)
      : [...oldStates, label];
  }
  if (states.length) addFinding({ mark: state.mode, name, states });
  else removeFinding(oldFinding);
}

export function formatFinding({ mark, name, states, sentence, rule, numbers }) {
  if (sentence) return sentence;
  if (mark === "soft")
    return `${name}: ${rule === "jeffrey" ? "Jeffrey" : rule} ${numbers.join(" : ")}`;
  const text = `${name} = ${states.join(" or ")}`;
  return mark === "set" ? `do(${text})` : text;
}

function serializeFinding({ mark, name, states, sentence, rule, numbers }) {
  if (sentence) return sentence;
  if (mark === "soft")
    return {
      [name]: { [rule]: Object.fromEntries(states.map((label, index) => [label, numbers[index]])) },
    };
  return { [name]: states.length === 1 ? states[0] : states };
}

/** Convert findings to the `evidence` and `do` fields of a request. */
export const createQueryFields = (findings = state.findings) => ({
  evidence: findings.filter((finding) => !isIntervention(finding)).map(serializeFinding),
  do: Object.fromEntries(
    findings.filter(isIntervention).map(({ name, states }) => [name, states[0]]),
  ),
});

let lastQuery = {};

const refreshMarginals = coalesceCalls(async (isStale) => {
  const { findings } = state;
  const { network } = state.version;
  const isSameNetwork = lastQuery.network === network;
  if (isSameNetwork && !state.queryError && lastQuery.findings === JSON.stringify(findings)) return;
  const prior = isSameNetwork
    ? state.prior
    : await fetchResult("query", network, {}).catch(() => null);
  let posterior = null;
  let queryError = null;
  try {
    posterior =
      (!findings.length && prior) ||
      (await fetchResult("query", network, createQueryFields(findings)));
  } catch (error) {
    // `error.parts` are indices into the `evidence` field, which has no interventions.
    const conflictingFindings = findings
      .filter((finding) => !isIntervention(finding))
      .filter((_, index) => error.parts?.includes(index));
    queryError = {
      message: error.message,
      variables: new Set(error.variables),
      findings: conflictingFindings,
    };
  }
  if (isStale()) return;
  lastQuery = { network, findings: JSON.stringify(findings) };
  updateState({ posterior, prior, queryError });
});

watchState(["findings"], refreshMarginals);
