// The page's shared state. Modules modify it with `updateState` and subscribe with `watchState`.

export const state = {
  /** The current network document and its layout: see history.js. */
  version: null,
  /** The variable objects of that document, by name. */
  variables: new Map(),
  /** See findings.js. */
  findings: [],
  /** The query results with and without the findings. */
  posterior: null,
  prior: null,
  /** If the query failed: its `message`, and the conflicting `variables` and `findings`. */
  queryError: null,
  /** The `mark` of the finding that a click on a state creates: "observed" or "set". */
  mode: "observed",
  /** The name of the selected variable. */
  selected: null,
  /** The element id of the visible panel: "insight" (analysis), "explanations" or "editor". */
  tab: "insight",
  /** The keys of the arcs on active paths from the findings to the selected variable. */
  activeArcs: new Set(),
  /** Parameter edits that the server has not accepted, by variable: see parameter-editor.js. */
  drafts: new Map(),
  /** The offset and scale of the canvas. */
  view: null,
  /** "light", "dark", or "" for the system's theme. */
  theme: "",
};

const watchers = [];

/** Call `listener` after every update that includes one of `keys`. */
export function watchState(keys, listener) {
  watchers.push({ keys, listener });
}

export function updateState(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of watchers) {
    if (keys.some((key) => key in changes)) listener();
  }
}

export const createArcKey = (parent, child) => JSON.stringify([parent, child]);

/** Return the names of a variable's parents. The field that holds them depends on the CPT kind. */
export function getParents(variable) {
  const parents = variable.parents ?? variable.causes ?? [];
  return Array.isArray(parents) ? parents : Object.keys(parents);
}
