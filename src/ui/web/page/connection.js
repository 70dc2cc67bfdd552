// The WebSocket, which carries every call and event, and opens again by itself.

/** @typedef {{type: string, id?: string, approvals?: Question[]}} LiveEvent */

const RETRY_MS = 1000;
/** The server's limit, in bytes. */
const REQUEST_LIMIT = 1 << 20;

/** @type {WebSocket | undefined} */
let socket;
/** @type {Map<number, {resolve: (result: never) => void, reject: (error: Error) => void}>} */
const openCalls = new Map();
let lastCall = 0;

function isConnected() {
  return socket?.readyState === WebSocket.OPEN;
}

/**
 * @template [T=unknown]
 * @param {string} method @param {object} params
 * @returns {Promise<T>}
 */
function call(method, params = {}) {
  return new Promise((resolve, reject) => {
    if (!isConnected()) throw new Error("The server is not connected. Try again when it is back.");
    const request = JSON.stringify(
      { jsonrpc: "2.0", id: ++lastCall, method, params },
      (_, value) => (typeof value === "string" ? value.toWellFormed() : value),
    );
    if (new TextEncoder().encode(request).length > REQUEST_LIMIT)
      throw new Error("This is over 1 MiB. Put the long part into a file, and name that.");
    openCalls.set(lastCall, { resolve, reject });
    socket?.send(request);
  });
}

/** Null when the server does not answer. @param {string} token */
async function signsIn(token) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch("/", { headers }).catch(() => null);
  return response && response.status !== 401;
}

/** Keeps the link's token for this origin, unless it is an old one, and takes it out of the address. */
async function takeToken() {
  const given = new URLSearchParams(location.search).get("token");
  if (!given) return;
  history.replaceState(null, "", `/${location.hash}`);
  if ((await signsIn(given)) !== false) localStorage.setItem("token", given);
}

/** @param {(state: string) => void} onState @param {(event: LiveEvent) => void} onEvent */
function connect(onState, onEvent) {
  const token = localStorage.getItem("token") ?? "";
  socket = new WebSocket(`ws://${location.host}/rpc?token=${encodeURIComponent(token)}`);
  socket.onopen = () => attempt(() => call("events.subscribe").then(() => onState("live")));
  socket.onmessage = ({ data }) => {
    const { method, params, id, error, result } = JSON.parse(data);
    if (method === "event") return onEvent(params.result);
    if (error) openCalls.get(id)?.reject(new Error(error.message, { cause: error.data?.code }));
    else openCalls.get(id)?.resolve(/** @type {never} */ (result));
    openCalls.delete(id);
  };
  socket.onclose = async () => {
    const lost = "The connection was lost, so this may or may not have been done.";
    for (const { reject } of openCalls.values()) reject(new Error(lost));
    openCalls.clear();
    // A refused WebSocket does not say why, so a plain request finds that out.
    const isSignedOut = (await signsIn(token)) === false;
    onState(isSignedOut ? "signed_out" : "disconnected");
    const again = () => connect(onState, onEvent);
    if (!isSignedOut || localStorage.getItem("token") !== (token || null))
      setTimeout(again, RETRY_MS);
    // A new link may be opened in another tab.
    else addEventListener("storage", again, { once: true });
  };
}

/**
 * Gives a function that has `work` run soon. One run goes at a time, however often it is called.
 * @param {() => Promise<unknown>} work @param {number} pause In milliseconds, after each run.
 * @param {(text: string) => void} onProblem It gets an empty text after a run that went well.
 */
function paced(work, pause, onProblem) {
  let [isRunning, isDue] = [false, false];
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue && isConnected()) {
      isDue = false;
      const problem = await work().then(() => "", explain);
      if (isConnected()) onProblem(problem);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    isRunning = false;
  };
}
