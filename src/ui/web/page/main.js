// The views, the address that chooses one, and the events that keep it current.

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["sessions", sessionsView()],
  ["tasks", tasksView()],
  ["handoffs", handoffsView()],
  ["agents", agentsView()],
  ["panes", panesView()],
]);
const BETWEEN_REFRESHES_MS = 30;
/** @type {Record<string, string>} */
const TROUBLES = {
  disconnected: "The server does not answer, so this may be out of date. Trying again.",
  signed_out: "You are not signed in. Open the link that tower serve printed when it last started.",
};

let isLive = false;
let isRefreshing = false;
let isStale = false;

/** The view's name, and the id of what is chosen in it. @returns {[string, string]} */
function address() {
  const [name = "", id = ""] = location.hash.slice(1).split("/");
  return VIEWS.has(name) ? [name, id] : ["sessions", ""];
}

/** One refresh runs at a time, however fast the events come. */
async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale && isLive) {
    isStale = false;
    const [name, id] = address();
    try {
      await VIEWS.get(name)?.refresh(id);
    } catch (error) {
      if (socket?.readyState === WebSocket.OPEN) showFailure(error);
    }
    await new Promise((resolve) => setTimeout(resolve, BETWEEN_REFRESHES_MS));
  }
  isRefreshing = false;
}

function navigate() {
  const [name] = address();
  const [main, view] = [byId("view", HTMLElement), VIEWS.get(name)];
  for (const tab of byId("views", HTMLElement).querySelectorAll("a"))
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  if (view && main.firstChild !== view.node) main.replaceChildren(view.node);
  byId("failure", HTMLElement).hidden = true;
  refresh();
}

function catchUp() {
  attempt(async () => {
    showApprovals(await call("approvals.list"));
    await Promise.all([refresh(), fillComposer()]);
  });
}

/** @param {LiveEvent} event */
function onEvent(event) {
  if (event.type === "lagged") catchUp();
  if (event.type === "agents") fillComposer().catch(() => {});
  if (event.approvals) showApprovals(event.approvals);
  if (!document.hidden && VIEWS.get(address()[0])?.follows.includes(event.type)) refresh();
}

/** @param {string} state */
function onState(state) {
  const [trouble, content] = [byId("trouble", HTMLElement), byId("signed-in", HTMLElement)];
  isLive = state === "live";
  Object.assign(byId("link", HTMLElement), {
    className: badge(state).className,
    textContent: badge(state).textContent,
  });
  trouble.textContent = TROUBLES[state] ?? "";
  trouble.hidden = isLive;
  if (state !== "disconnected") content.hidden = !isLive;
  document.body.classList.toggle("offline", !isLive);
  if (isLive) catchUp();
}

/** `/` goes to the box, and a digit to that view. @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping =
    event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const name = [...VIEWS.keys()][Number(event.key) - 1];
  if (name) location.hash = name;
  if (event.key === "/") {
    event.preventDefault();
    byId("text", HTMLElement).focus();
  }
}

for (const name of VIEWS.keys())
  byId("views", HTMLElement).append(link(`#${name}`, name.charAt(0).toUpperCase() + name.slice(1)));
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", refresh);
setInterval(onEvent, 1000, { type: "second" });
setInterval(onEvent, 60000, { type: "minute" });
setUpComposer();
navigate();
connect(onState, onEvent);
