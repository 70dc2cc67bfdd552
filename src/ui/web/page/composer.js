// Boxes and choices that keep what was entered, through a reload and through a refusal.

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

const ANOTHER_FOLDER = "another";

/** By the key under which each is stored. @type {Map<string, Control>} */
const keptTexts = new Map();

// Tabs share their drafts, so each shows what another types. Else it would store its own over that.
addEventListener("storage", ({ key, newValue }) => {
  const control = keptTexts.get(key ?? "");
  if (control) control.value = newValue ?? "";
});

/** @param {string} key @param {string} value */
function keep(key, value) {
  try {
    if (value) localStorage.setItem(`draft ${key}`, value);
    else localStorage.removeItem(`draft ${key}`);
  } catch {
    tell("The browser has no room to keep this text, so a reload would lose it.");
  }
}

/** @param {string} key */
function keptAs(key) {
  return localStorage.getItem(`draft ${key}`) ?? "";
}

/** @template {Control} T @param {string} key @param {T} control */
function kept(key, control) {
  control.value = keptAs(key) || control.value;
  control.addEventListener("input", () => keep(key, control.value));
  if (!(control instanceof HTMLSelectElement)) keptTexts.set(`draft ${key}`, control);
  return control;
}

/** @param {Control} control @param {string} value */
function enter(control, value) {
  control.value = value;
  control.dispatchEvent(new Event("input"));
}

/** @param {Record<string, string>} options The label of each value. */
function choice(options) {
  return el(
    "select",
    "",
    ...Object.entries(options).map(([value, text]) => new Option(text, value)),
  );
}

/**
 * Gives a kept choice its options. What was chosen stays chosen even if it has gone, so that
 * nothing is sent anywhere else.
 * @param {string} key @param {HTMLSelectElement} select @param {Record<string, string>} options
 */
function offer(key, select, options) {
  const value = select.value || keptAs(key);
  const all = Object.entries(value && !options[value] ? { ...options, [value]: value } : options);
  show(select, all, ([own, text]) => new Option(text, own));
  if (value) select.value = value;
}

/** @param {string} key @param {string} anyone The label for leaving the choice to the tower. */
function agentChoice(key, anyone) {
  const select = kept(key, choice({}));
  offer(key, select, { auto: anyone });
  const fill = async () => {
    const agents = (await listAgents()).filter((agent) => agent.status !== "not_installed");
    offer(key, select, {
      auto: anyone,
      ...Object.fromEntries(agents.map(({ name }) => [name, name])),
    });
  };
  return { select, fill };
}

/** The known projects, or a folder that is typed. @param {string} key */
function projectChoice(key) {
  const [select, typed] = [kept(key, choice({})), kept(`${key} typed`, el("input", ""))];
  const folder = labelled("Folder", Object.assign(typed, { spellcheck: false }));
  const adjust = () => {
    typed.required = select.value === ANOTHER_FOLDER;
    folder.hidden = !typed.required;
  };
  select.addEventListener("input", adjust);
  select.required = true;
  adjust();
  return {
    node: el("div", "choices", labelled("Project", select), folder),
    value: () => (select.value === ANOTHER_FOLDER ? typed.value.trim() : select.value),
    async fill() {
      /** @type {string[]} */
      const projects = await call("projects.list");
      const known = projects.map((path) => [path, `${lastPart(path)} (${path})`]);
      offer(key, select, { ...Object.fromEntries(known), [ANOTHER_FOLDER]: "Another folder…" });
      adjust();
    },
  };
}

/**
 * A form around a box. The text leaves the box only once it has been accepted.
 * @param {object} about
 * @param {string} about.key
 * @param {string} about.label
 * @param {string} about.verb
 * @param {Child[]} [about.above]
 * @param {Child[]} [about.beside] What stands beside the button.
 * @param {(text: string) => Promise<unknown>} about.send
 */
function composer({ key, label, verb, above = [], beside = [], send }) {
  const [box, submit] = [kept(key, el("textarea", "")), el("button", "primary", verb)];
  const problem = problemLine();
  Object.assign(box, { required: true, rows: 2, ariaLabel: label });
  // Among other fields, a label that goes with the first key would leave the box nameless.
  const field = above.length ? labelled(label, box) : Object.assign(box, { placeholder: label });
  const node = el(
    "form",
    "composer",
    ...above,
    field,
    problem.node,
    el("div", "choices", ...beside, submit),
  );
  node.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    const text = box.value;
    submit.ariaBusy = "true";
    problem.set("");
    try {
      await send(text);
      // What was typed meanwhile stays.
      if (box.value.startsWith(text)) enter(box, box.value.slice(text.length));
    } catch (error) {
      problem.set(explain(error));
    }
    submit.ariaBusy = null;
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) node.requestSubmit();
  });
  return {
    node,
    /** Ahead of what is in the box. @param {string[]} texts */
    putBack: (texts) => enter(box, [...texts, box.value].filter(Boolean).join("\n\n")),
  };
}
