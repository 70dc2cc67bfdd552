// The WebSocket, which carries every call and event, and opens again by itself.

/** @typedef {{type: string, id?: string, approvals?: Question[]}} LiveEvent */

const RETRY_MS = 1000;

/** @type {WebSocket | undefined} */
let socket;
/** @type {Map<number, {resolve: (result: never) => void, reject: (error: Error) => void}>} */
const openCalls = new Map();
let lastCall = 0;

/**
 * @template [T=unknown]
 * @param {string} method @param {object} params
 * @returns {Promise<T>}
 */
function call(method, params = {}) {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) throw new Error("The server is not connected.");
    openCalls.set(++lastCall, { resolve, reject });
    socket.send(JSON.stringify({ jsonrpc: "2.0", id: lastCall, method, params }));
  });
}

/** The link's token is kept for this origin alone, and taken out of the address. */
function ownToken() {
  const given = new URLSearchParams(location.search).get("token");
  if (given) {
    localStorage.setItem("token", given);
    history.replaceState(null, "", `/${location.hash}`);
  }
  return localStorage.getItem("token") ?? "";
}

/** A refused WebSocket does not say why, so a plain request finds that out. */
async function whyClosed() {
  const response = await fetch("/", { headers: { Authorization: `Bearer ${ownToken()}` } }).catch(
    () => null,
  );
  return response?.status === 401 ? "signed_out" : "disconnected";
}

/** @param {(state: string) => void} onState @param {(event: LiveEvent) => void} onEvent */
function connect(onState, onEvent) {
  socket = new WebSocket(`ws://${location.host}/rpc?token=${encodeURIComponent(ownToken())}`);
  socket.onopen = () => attempt(() => call("events.subscribe").then(() => onState("live")));
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.method === "event") return onEvent(message.params.result);
    // A request that is too large is refused with no id.
    const id = message.id ?? lastCall;
    if (message.error) openCalls.get(id)?.reject(new Error(message.error.message));
    else openCalls.get(id)?.resolve(/** @type {never} */ (message.result));
    openCalls.delete(id);
  };
  socket.onclose = async () => {
    for (const { reject } of openCalls.values()) reject(new Error("The connection was lost."));
    openCalls.clear();
    const state = await whyClosed();
    onState(state);
    if (state !== "signed_out") setTimeout(connect, RETRY_MS, onState, onEvent);
  };
}
