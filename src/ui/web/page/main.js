// The views, the address that chooses one, and the events that keep it current.

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["sessions", sessionsView()],
  ["tasks", tasksView()],
  ["handoffs", handoffsView()],
  ["agents", agentsView()],
  ["panes", panesView()],
  ["notes", notesView()],
  ["new", startView()],
]);

/** The view's name, and the id of what is chosen in it. @returns {[string, string]} */
function address() {
  const [name = "", id = ""] = location.hash.slice(1).split("/");
  return VIEWS.has(name) ? [name, id] : ["sessions", ""];
}

/** A view that is out of sight hears nothing, and catches up when it shows. @param {LiveEvent} event */
function tellView(event) {
  const heard = event.type === "removed" ? { type: "all" } : event;
  if (!document.hidden) VIEWS.get(address()[0])?.hear(heard);
}

function navigate() {
  const [name, id] = address();
  const [main, view] = [byId("view", HTMLElement), VIEWS.get(name)];
  for (const tab of byId("views", HTMLElement).querySelectorAll("a"))
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  // A dialog belongs to what was drawn when it opened.
  byId("dialog", HTMLDialogElement).close("");
  if (view && main.firstChild !== view.node) main.replaceChildren(view.node);
  view?.choose?.(id);
  if (name === "new") main.querySelector("textarea")?.focus();
  tell("");
  tellView({ type: "all" });
}

function catchUp() {
  tellView({ type: "all" });
  attempt(async () => showApprovals(await call("approvals.list")));
}

/** @param {LiveEvent} event */
function onEvent(event) {
  if (event.type === "lagged") catchUp();
  if (event.approvals) showApprovals(event.approvals);
  tellView(event);
}

/** @param {string} state */
function onState(state) {
  const { className, textContent } = badge(state);
  Object.assign(byId("link", HTMLElement), { className, textContent });
  byId("trouble", HTMLElement).hidden = state !== "disconnected";
  byId("signed-out", HTMLElement).hidden = state !== "signed_out";
  if (state !== "disconnected") byId("signed-in", HTMLElement).hidden = state !== "live";
  if (state === "live") catchUp();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, key } = event;
  const field = target instanceof HTMLElement && target.closest("input, textarea, select, dialog");
  if (field && key === "Escape" && !byId("dialog", HTMLDialogElement).open)
    byId("view", HTMLElement).focus();
  if (field || event.ctrlKey || event.metaKey || event.altKey) return;
  const name = key === "n" ? "new" : [...VIEWS.keys()][Number(key) - 1];
  const box = document.querySelector("main textarea");
  if (name) location.hash = name;
  else if (key === "q") byId("approvals", HTMLElement).focus();
  else if (key === "/" && box instanceof HTMLElement) box.focus();
  else if (key === "/") location.hash = "new";
  else return;
  event.preventDefault();
}

for (const name of VIEWS.keys())
  byId("views", HTMLElement).append(link(`#${name}`, name.charAt(0).toUpperCase() + name.slice(1)));
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => tellView({ type: "all" }));
setInterval(tellView, 1000, { type: "second" });
watchCarefulButtons();
offerNotifications();
navigate();
takeToken().then(() => connect(onState, onEvent));
