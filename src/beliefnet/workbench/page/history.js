// The undo and redo history of the network.
//
// A version is immutable. Its fields, whose names are part of the storage format, are the `network`
// in beliefnet's JSON format, the card `width`, the card `centres` by variable name, the arc
// `routes` by arc key, and `moved`, which is true if a download must include the card positions.

import { fetchNetwork, fetchResult, setNetworkId, uploadNetwork } from "./api.js";
import { isApplicable } from "./findings.js";
import { createArcKey, state, updateState } from "./state.js";

const MAX_VERSIONS = 100;

let versions = [];
let currentIndex = -1;
let taskQueue = Promise.resolve();
let saveHistory;

/** Load the stored history, or else start one from the served network. */
export async function initializeHistory(storage, networkId) {
  // Browser tabs on the same network share one history, so that none overwrites another's edits.
  const channel = new BroadcastChannel(`${location.pathname} ${networkId}`);
  let served;
  const loadHistory = async () => {
    const record = await storage.loadRecord("history");
    served = record ? record.served : await fetchNetwork(networkId);
    // The served network may exceed the upload limits, so it is always referred to by its id.
    if (served) setNetworkId(served, networkId);
    versions = record?.versions ?? [await createVersion(served)];
    currentIndex = record?.at ?? 0;
    applyCurrentVersion();
  };
  saveHistory = () =>
    storage
      .saveRecord("history", { versions, at: currentIndex, ...(served && { served }) })
      .then(() => channel.postMessage("changed"));
  channel.onmessage = () => enqueueTask(loadHistory);
  await loadHistory();
}

/** Create a version with the server's layout. `arrange` ignores the positions in `network`. */
export async function createVersion(network, arrange = false) {
  const { width, centres, routes } = await fetchResult("layout", network, { arrange });
  const keyedRoutes = routes.map(([parent, child, route]) => [createArcKey(parent, child), route]);
  return { network, width, centres: new Map(centres), routes: new Map(keyedRoutes), moved: false };
}

function applyCurrentVersion(stateChanges = {}) {
  const version = versions[currentIndex];
  const variables = new Map(version.network.variables.map((variable) => [variable.name, variable]));
  const { selected, findings } = { ...state, ...stateChanges };
  updateState({
    version,
    variables,
    selected: variables.has(selected) ? selected : null,
    findings: findings.filter((finding) => isApplicable(finding, variables)),
  });
}

function enqueueTask(task) {
  const result = taskQueue.then(task);
  taskQueue = result.catch(() => {});
  return result;
}

/**
 * Append a version, if the server accepts its network. `computeChanges` receives the current
 * version and returns the changed fields, optionally with a function `getStateChanges` that returns
 * the new `selected` or `findings`.
 */
export const commitEdit = (computeChanges) =>
  enqueueTask(async () => {
    const { getStateChanges, ...fields } = await computeChanges(state.version);
    if (fields.network && fields.network !== state.version.network)
      await uploadNetwork(fields.network);
    versions = [...versions.slice(0, currentIndex + 1), { ...state.version, ...fields }].slice(
      -MAX_VERSIONS,
    );
    currentIndex = versions.length - 1;
    await saveHistory();
    applyCurrentVersion(getStateChanges?.());
  });

export const hasVersion = (offset) =>
  currentIndex + offset >= 0 && currentIndex + offset < versions.length;

/** Undo if `offset` is -1, and redo if it is 1. */
export const navigateHistory = (offset) =>
  enqueueTask(async () => {
    if (!hasVersion(offset)) return;
    currentIndex += offset;
    await saveHistory();
    applyCurrentVersion();
  });
