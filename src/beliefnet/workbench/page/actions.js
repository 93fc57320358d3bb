// Edit operations on the network. Each commits one version, or rejects with the validation error.
// Edits are queued, so each reads the selection only when it runs: an earlier edit in the queue
// may rename the selected variable.

import { fetchResult } from "./api.js";
import { getElement, showNotification } from "./dom.js";
import { commitEdit, createVersion } from "./history.js";
import { createArcKey, getParents, state, updateState } from "./state.js";
import * as transforms from "./transforms.js";
import {
  getCardBox,
  getCardHeight,
  getVisibleBox,
  hasOverlap,
  revealCard,
  zoomToFit,
} from "./viewport.js";

const getSelectedVariable = () => state.variables.get(state.selected);
const findChildren = (name) =>
  [...state.variables.values()].filter((variable) => getParents(variable).includes(name));

/** Return the explicit form of `variable`, which transforms.js needs. `asTable` expands a gate. */
async function fetchExplicitForm(variable, asTable = false) {
  if (variable.kind === "table") return variable;
  const result = await fetchResult("explicit", state.version.network, {
    variable: variable.name,
    table: asTable,
  });
  if (result.kind !== variable.kind)
    showNotification(
      `${variable.name} was converted to a table with ${variable.kind === "unspecified" ? "uniform" : "the same"} probabilities.`,
    );
  return { ...result, details: variable.details };
}

/** Return the network with the [name, variable] `replacements` applied. null removes a variable. */
function replaceVariables(...replacements) {
  const variables = new Map([...state.variables, ...replacements]);
  return { ...state.version.network, variables: [...variables.values()].filter(Boolean) };
}

/** Apply `transform` to each child of `name`, and return the [name, variable] replacements. */
const transformChildren = (name, transform) =>
  Promise.all(
    findChildren(name).map(async (child) => [
      child.name,
      transform(await fetchExplicitForm(child)),
    ]),
  );

/** Return the arc routes that stay valid when the card of `name` is moved or resized. */
const getUnaffectedRoutes = (name) =>
  new Map([...state.version.routes].filter(([key]) => !JSON.parse(key).includes(name)));

export const moveVariable = (name, position) =>
  commitEdit(({ centres }) => ({
    centres: new Map(centres).set(name, position),
    routes: getUnaffectedRoutes(name),
    moved: true,
  }));

/** Search a grid, from the middle of the viewport, for a position that overlaps no card. */
function findFreePosition(variable) {
  const visibleBox = getVisibleBox();
  const cardBoxes = [...state.variables.keys()].map((name) => getCardBox(name));
  const [halfWidth, halfHeight] = [state.version.width / 2 + 20, getCardHeight(variable) / 2 + 20];
  const columnCount = Math.max(1, Math.min(3, Math.floor(visibleBox.halfWidth / halfWidth)));
  for (let index = 0; ; index++) {
    const x = visibleBox.x + ((index % columnCount) - (columnCount - 1) / 2) * 2.4 * halfWidth;
    const y = visibleBox.y + (Math.floor(index / columnCount) - 1) * 2.6 * halfHeight;
    if (!cardBoxes.some((box) => hasOverlap(box, { x, y, halfWidth, halfHeight }))) return [x, y];
  }
}

export async function addVariable(position) {
  await commitEdit(({ centres }) => {
    let suffix = state.variables.size + 1;
    while (state.variables.has(`X${suffix}`)) suffix++;
    const variable = transforms.createVariable(`X${suffix}`);
    return {
      network: replaceVariables([variable.name, variable]),
      centres: new Map(centres).set(variable.name, position ?? findFreePosition(variable)),
      moved: true,
      getStateChanges: () => ({ selected: variable.name }),
    };
  });
  updateState({ tab: "editor" });
  revealCard(state.selected);
  const nameInput = getElement("editor").querySelector("input");
  nameInput.focus();
  nameInput.select();
}

export const removeVariable = () =>
  commitEdit(async ({ centres }) => {
    const { name } = getSelectedVariable();
    const children = await transformChildren(name, (child) =>
      transforms.removeParent(child, name, state.variables),
    );
    return {
      network: replaceVariables([name, null], ...children),
      centres: new Map([...centres].filter(([otherName]) => otherName !== name)),
      routes: getUnaffectedRoutes(name),
    };
  });

export const renameVariable = (newName) =>
  commitEdit(async ({ centres, routes }) => {
    const variable = getSelectedVariable();
    if (state.variables.has(newName)) throw new Error(`A variable named ${newName} already exists`);
    const mapName = (name) => (name === variable.name ? newName : name);
    const children = await transformChildren(variable.name, (child) =>
      transforms.renameParent(child, variable.name, newName),
    );
    return {
      network: replaceVariables([variable.name, { ...variable, name: newName }], ...children),
      centres: new Map([...centres].map(([name, position]) => [mapName(name), position])),
      routes: new Map(
        [...routes].map(([key, route]) => [createArcKey(...JSON.parse(key).map(mapName)), route]),
      ),
      getStateChanges: () => ({
        selected: mapName(state.selected),
        findings: state.findings.map((finding) => ({ ...finding, name: mapName(finding.name) })),
      }),
    };
  });

/**
 * Change the states of the selected variable. `transform` maps the list of [label, source index]
 * pairs to a new list, in which the source index of an added state is -1.
 */
export const changeStates = (transform) =>
  commitEdit(async ({ routes }) => {
    const { name, kind, states: oldStates } = getSelectedVariable();
    const pairs = transform(oldStates.map((label, index) => [label, index]));
    const states = pairs.map(([label]) => label);
    const sourceIndices = pairs.map(([, sourceIndex]) => sourceIndex);
    const isResized = states.length !== oldStates.length;
    const explicitForm = await fetchExplicitForm(
      getSelectedVariable(),
      isResized && kind !== "unspecified",
    );
    const variable = transforms.replaceStates(explicitForm, states, sourceIndices);
    const children = await transformChildren(name, (child) =>
      transforms.replaceParentStates(child, name, states, sourceIndices, state.variables),
    );
    return {
      network: replaceVariables([name, variable], ...children),
      routes: isResized ? getUnaffectedRoutes(name) : routes,
    };
  });

/** Replace the variable `name`, by default the selected one, with the result of `transform`. */
export const changeVariable = (transform, name) =>
  commitEdit(async () => {
    const variable = name === undefined ? getSelectedVariable() : state.variables.get(name);
    return { network: replaceVariables([variable.name, await transform(variable)]) };
  });

export const addParent = (parentName, childName) =>
  changeVariable(async (child) => {
    if (!state.variables.has(parentName))
      throw new Error(`There is no variable named ${parentName}`);
    return transforms.addParent(await fetchExplicitForm(child), state.variables.get(parentName));
  }, childName);

export const removeParent = (parentName) =>
  changeVariable(async (child) =>
    transforms.removeParent(await fetchExplicitForm(child), parentName, state.variables),
  );

export const changeKind = (kind) =>
  changeVariable((variable) =>
    kind === "table"
      ? fetchExplicitForm(variable, true)
      : transforms.convertToGate(variable, kind, state.variables),
  );

export async function arrangeCards() {
  await commitEdit(async ({ network }) => {
    const hasPositions = network.variables.some((variable) => variable.details?.position);
    return { ...(await createVersion(network, true)), moved: hasPositions };
  });
  zoomToFit();
}
