// Markdown, changes, images and links. Nothing here loads anything by itself.

/** @typedef {string | {tag: string, value?: string, children: Markup[]}} Markup */
/** @typedef {{settled: Markup[], last: Markup[], rest: string}} Parsed */
/** @typedef {{path: string, hunks: string}} Change */
/** @typedef {{type: "text", text: string} | {type: "change"} & Change | {type: "image", url: string} | {type: "link", url: string, name: string}} Content */

/** In characters. This many fit into one request, however they are escaped. */
const MARKDOWN_LIMIT = 150_000;
const COLOURED_RUNS = 5000;
/** @type {(keyof HTMLElementTagNameMap)[]} */
const PLAIN_TAGS = [
  "p",
  "blockquote",
  "pre",
  "code",
  "ul",
  "li",
  "tr",
  "td",
  "em",
  "strong",
  "del",
  "hr",
];

/** Only a web address can be followed, and it shows where it leads. @param {string} url @param {Child[]} label */
function drawLink(url, ...label) {
  const words = el("span", "", ...label);
  const target = words.textContent !== url && url && el("span", "faint", ` (${reveal(url)})`);
  if (!/^https?:\/\//i.test(url)) return el("span", "", words, target);
  const node = link(url, words.textContent ? words : "link");
  return el("span", "", Object.assign(node, { target: "_blank", rel: "noreferrer" }), target);
}

/** @param {Markup} markup @returns {Node} */
function drawMarkup(markup) {
  if (typeof markup === "string") return new Text(markup);
  const [{ tag, value = "" }, children] = [markup, markup.children.map(drawMarkup)];
  if (tag === "link") return drawLink(value, ...children);
  if (tag === "image") return el("span", "", "Image: ", drawLink(value, ...children));
  // An agent's headings are not the page's, so they stay out of its outline.
  if (tag === "heading") return el("p", `heading level-${value}`, ...children);
  if (tag === "ol") return Object.assign(el("ol", "", ...children), { start: Number(value) });
  if (tag === "thead") return el("thead", "", el("tr", "", ...children));
  if (tag === "th") return el(children.length ? "th" : "td", "", ...children);
  if (tag === "table") return el("table", "", children[0], el("tbody", "", ...children.slice(1)));
  const node = el(PLAIN_TAGS.find((known) => known === tag) ?? "span", value && `code-${value}`);
  for (const child of children) node.append(child);
  return node;
}

/** Each text has at most `MARKDOWN_LIMIT` characters. @param {string[]} texts */
async function parseAll(texts) {
  /** @type {string[][]} */
  const groups = [];
  let size = Infinity;
  for (const text of texts) {
    size += text.length + 1;
    if (size > MARKDOWN_LIMIT) {
      groups.push([]);
      size = text.length;
    }
    groups.at(-1)?.push(text);
  }
  /** @type {Promise<Parsed[]>[]} */
  const calls = groups.map((group) => call("markdown.parse", { texts: group }));
  return (await Promise.all(calls)).flat();
}

/** For a text that is whole. It shows as it was written until it has been parsed. @param {string} text */
function drawMarkdown(text) {
  const node = el("div", "markdown", text);
  const draw = (/** @type {Parsed[]} */ parsed) =>
    node.replaceChildren(...parsed.flatMap((one) => [...one.settled, ...one.last]).map(drawMarkup));
  if (text.length <= MARKDOWN_LIMIT) parseAll([text]).then(draw, () => {});
  return node;
}

/** @param {Change} change */
function drawChange({ path, hunks }) {
  const text = reveal(hunks.replaceAll("\r\n", "\n"));
  const runs = text.match(/(?:^\+.*\n?)+|(?:^-.*\n?)+|^@@.*\n?|(?:^(?![-+@]).*\n?)+|.+\n?/gm) ?? [];
  const tone = (/** @type {string} */ run) =>
    ({ "+": "added", "-": "removed", "@": "faint" })[run.charAt(0)] ?? "";
  const coloured = runs.slice(0, COLOURED_RUNS).map((run) => el("span", tone(run), run));
  return el(
    "div",
    "change",
    el("div", "path", reveal(path)),
    el(
      "pre",
      "hunks",
      ...coloured,
      runs.slice(COLOURED_RUNS).join(""),
      !text && "No line differs.",
    ),
  );
}

/** @param {Content} content */
function drawContent(content) {
  if (content.type === "change") return drawChange(content);
  if (content.type === "link") return el("div", "", drawLink(content.url, content.name));
  if (content.type === "image")
    return Object.assign(el("img", ""), { src: content.url, alt: "An attached image" });
  // Agents put a command's output into a code fence.
  return el("pre", "", content.text.match(/^(`{3,})\w*\n(.*)\n\1\s*$/s)?.[2] ?? content.text);
}
