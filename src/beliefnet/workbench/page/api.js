// The client of the JSON API. All inference runs on the server.

import { getElement } from "./dom.js";

const urlToken = new URLSearchParams(location.hash.slice(1)).get("token");
if (urlToken) {
  sessionStorage.setItem("token", urlToken);
  history.replaceState(null, "", location.pathname);
}
const token = sessionStorage.getItem("token");

/** The server's id of each network document. Documents are immutable, so an id stays valid. */
const networkIds = new WeakMap();
let pendingRequestCount = 0;

/** GET `path`, or POST `body` to it. An error response is thrown as an Error with its fields. */
export async function sendRequest(path, body, contentType = "application/json") {
  const headers = {
    "Content-Type": contentType,
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  getElement("busy").classList.toggle("on", ++pendingRequestCount > 0);
  const response = await fetch(`api/${path}`, {
    method: body === undefined ? "GET" : "POST",
    headers,
    body,
  })
    .catch(() =>
      Promise.reject(new Error("The server is unreachable. Your work is saved in this browser.")),
    )
    .finally(() => getElement("busy").classList.toggle("on", --pendingRequestCount > 0));
  if (response.ok) return response;
  const errorBody = await response
    .json()
    .catch(() => ({ detail: `The request failed with HTTP status ${response.status}.` }));
  throw Object.assign(new Error(errorBody.detail), errorBody);
}

/** Upload the content of a network file, and return the network's id. */
export async function uploadFile(content, format) {
  const path = `networks?format=${encodeURIComponent(format)}`;
  return (await (await sendRequest(path, content, "application/octet-stream")).json()).network;
}

/** Upload a network document, which the server validates and caches. */
export async function uploadNetwork(network) {
  try {
    networkIds.set(network, await uploadFile(JSON.stringify(network), "json"));
  } catch (error) {
    // The location refers to the server's temporary file, which the user never sees.
    error.message = error.message.replace(/^network\.json(, line \d+)?: /, "");
    throw error;
  }
}

/** Associate a document with the id under which the server already has it. */
export const setNetworkId = (network, networkId) => networkIds.set(network, networkId);

/** Return the document of a network in the server's cache. */
export async function fetchNetwork(networkId) {
  const network = await (
    await sendRequest("export", JSON.stringify({ network: networkId }))
  ).json();
  networkIds.set(network, networkId);
  return network;
}

/** POST a request for `network`, uploading it first if it is new or the server has evicted it. */
export async function postRequest(path, network, fields) {
  const sendWithId = () =>
    sendRequest(path, JSON.stringify({ ...fields, network: networkIds.get(network) }));
  if (!networkIds.has(network)) await uploadNetwork(network);
  return sendWithId().catch((error) =>
    error.error === "not_found" ? uploadNetwork(network).then(sendWithId) : Promise.reject(error),
  );
}

export const fetchResult = async (path, network, fields) =>
  (await postRequest(path, network, fields)).json();

/**
 * Wrap the async function `task` so that its runs never overlap. Calls made during a run are
 * coalesced into one further run, and make the `isStale` function that `task` receives return true.
 */
export function coalesceCalls(task) {
  let isRunning = false;
  let hasPendingCall = false;
  return async () => {
    hasPendingCall = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (hasPendingCall) {
        hasPendingCall = false;
        await task(() => hasPendingCall);
      }
    } finally {
      isRunning = false;
    }
  };
}
