// The tower words its hints for a terminal. Here they name the page's own controls.

/** In order. Each is narrow, since a text may quote a command. @type {[RegExp, string][]} */
const REWORDINGS = [
  [/waiting for `tower approve \w+`/g, "waiting for your answer above"],
  [/`tower approve` lists those that wait/g, "those that wait are shown above"],
  [/`tower task resume \w+`/g, "Resume"],
  [/`tower task (apply|undo) \w+ --merge`/g, "a merge"],
  [/run `tower task cancel \w+`/g, "press Cancel"],
  [/`tower task reply \w+ TEXT`/g, "a reply"],
  [/`tower task commit --branch NAME`/g, "Commit on a new branch"],
  [/`tower task apply`/g, "Apply"],
  [/(see|use) `tower task diff[^`]*`/g, "look at its changes here"],
  [/see `tower (task|handoff) show[^`]*`/g, "see its present state here"],
  [/run `tower handoff run [\w-]+`/g, "press Run"],
  [/see `tower task list`/g, "see Tasks"],
  [/see `tower session list`/g, "choose one from the list"],
  [/see `tower memory list --all`/g, "see Notes"],
  [/see `tower router (list|discover)`/g, "see Agents"],
  [/pass --approve-reads to allow it/g, "choose “ask me” to allow it"],
  [/pass --approve-edits to allow it/g, "choose “allow edits” to allow it"],
  [
    /pass (--approve-\w+ )?--(add-dir|allow|approve-all) [^)]*(to allow|--approve-all)[^)]*/g,
    "answer its question, or choose “allow everything”",
  ],
  [/pass --approve-all/g, "choose “allow everything”"],
  [/use `tower run --in-place`/g, "start a conversation instead"],
  [/pass --record-only/g, "choose “Only record it”"],
  [/(with|in) --check/g, "under Check when you start a task"],
  [/, as with `--target [^`]+`|, and --wait-for-reset waits for that/g, ""],
  [/with `--target ([^`]+)`/g, "by choosing $1 under Agent"],
  [/, pass --trust,|, or pass --trust with each prompt/g, ""],
  [/ with --cwd/g, ""],
  [/in `outcome`/g, "in the box"],
  [/\b([Rr]un|see|with) (`tower [^`]+`)/g, "$1 $2 in a terminal"],
];

/** For a text of the tower's own. @param {string} text */
function reword(text) {
  return REWORDINGS.reduce((so, [pattern, words]) => so.replace(pattern, words), text);
}

/** @typedef {{kind?: string, message: string, hint: string}} Problem */

/** @param {Problem} problem */
function describe({ message, hint }) {
  return reword(hint ? `${message} (${hint})` : message);
}

/** @param {unknown} error */
function explain(error) {
  return reword(error instanceof Error ? error.message : String(error));
}

/** Each permission flag, in the page's words. @type {Record<string, string>} */
const POLICIES = {
  reads: "ask me",
  edits: "allow edits",
  all: "allow everything",
  deny_all: "deny everything",
};

/** Characters that hide or reorder text would show something other than what runs. @param {string} text */
function reveal(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`,
  );
}
