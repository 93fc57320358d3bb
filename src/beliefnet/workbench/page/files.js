// File import and export. The browser reads and writes the files; the server only converts them.

import { fetchNetwork, postRequest, uploadFile } from "./api.js";
import { createElement } from "./dom.js";
import { commitEdit, createVersion } from "./history.js";
import { state } from "./state.js";
import { zoomToFit } from "./viewport.js";

const OBJECT_URL_LIFETIME_MS = 60000;

/** Replace the whole network, as an edit that can be undone. */
async function replaceNetwork(network) {
  await commitEdit(async () => ({
    ...(await createVersion(network)),
    getStateChanges: () => ({ selected: null, findings: [] }),
  }));
  zoomToFit();
}

export const openEmptyNetwork = () =>
  replaceNetwork({ format: "beliefnet", version: 1, variables: [] });

export async function openFile(file) {
  const uncompressedName = file.name.replace(/\.gz$/i, "");
  const content =
    uncompressedName === file.name
      ? file
      : await new Response(file.stream().pipeThrough(new DecompressionStream("gzip"))).blob();
  const nameParts = uncompressedName.split(".");
  const network = await fetchNetwork(await uploadFile(content, nameParts.at(-1)));
  await replaceNetwork(network.name ? network : { ...network, name: nameParts[0] });
}

export async function downloadNetwork(format) {
  const { network, centres, moved } = state.version;
  const addPosition = (variable) => ({
    ...variable,
    details: { ...variable.details, position: centres.get(variable.name).map(Math.round) },
  });
  const exportedNetwork = moved
    ? { ...network, variables: network.variables.map(addPosition) }
    : network;
  const response = await postRequest("export", exportedNetwork, { format });
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: `${network.name || "network"}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}
