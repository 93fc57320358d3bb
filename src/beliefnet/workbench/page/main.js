// Entry point: restores the session from browser storage, or else loads the served network.

import { sendRequest } from "./api.js";
import { getElement } from "./dom.js";
import { initializeHistory } from "./history.js";
import { state, updateState, watchState } from "./state.js";
import { openStorage } from "./storage.js";
import { initializeToolbar } from "./toolbar.js";
import { zoomToFit } from "./viewport.js";
import "./editor-panel.js";
import "./evidence-panel.js";
import "./explanations-panel.js";
import "./analysis-panel.js";

/** The state keys of the "session" record. They are part of the storage format. */
const SESSION_KEYS = ["findings", "selected", "mode", "tab", "drafts", "theme"];

try {
  const { network: networkId, formats } = await (await sendRequest("network")).json();
  const storage = await openStorage(networkId);
  Object.assign(state, await storage.loadRecord("session"));
  await initializeHistory(storage, networkId);
  updateState({ tab: state.tab });
  zoomToFit();
  initializeToolbar(formats);
  watchState(SESSION_KEYS, () =>
    storage.saveRecord("session", Object.fromEntries(SESSION_KEYS.map((key) => [key, state[key]]))),
  );
} catch (error) {
  getElement("query-error").textContent = error.message;
}
