//! Markdown as a tree of a few known elements. HTML in it stays text, and an image becomes a link.

use pulldown_cmark::{CodeBlockKind, Event, Tag};
use serde::Serialize;

use crate::ui::transcript::{Highlighter, markdown_parser};

/// What is nested more deeply is drawn flat.
const DEPTH_LIMIT: usize = 32;

#[derive(Serialize)]
#[serde(untagged)]
enum Node {
    Text(String),
    Element(Element),
}

#[derive(Default, Serialize)]
struct Element {
    tag: &'static str,
    /// A link's address, a list's first number, or the colour of a piece of code.
    #[serde(skip_serializing_if = "String::is_empty")]
    value: String,
    children: Vec<Node>,
}

/// A text that may still grow. Only its last block can change then, so only `rest` is parsed again.
#[derive(Default, Serialize)]
pub struct Parsed {
    settled: Vec<Node>,
    last: Vec<Node>,
    /// The source of `last`.
    rest: String,
}

fn element(tag: &'static str, value: &str, children: Vec<Node>) -> Node {
    Node::Element(Element { tag, value: value.into(), children })
}

pub fn parse(source: &str) -> Parsed {
    let (mut open, mut too_deep) = (vec![Element::default()], 0);
    let (mut last_start, mut code) = (0, None);
    let parser = markdown_parser(source).into_offset_iter();
    // A definition of a link may stand anywhere, so no block is settled then.
    let may_settle = parser.reference_definitions().iter().next().is_none();
    let mut settled_count = 0;
    for (event, range) in parser {
        // Until its line is whole, what looks like a new block may yet go on with the one before.
        if may_settle && open.len() == 1 && source[range.start..].contains('\n') {
            last_start = source[..range.start].rfind('\n').map_or(0, |at| at + 1);
            settled_count = open[0].children.len();
        }
        let node = match event {
            Event::Start(_) if open.len() > DEPTH_LIMIT => {
                too_deep += 1;
                continue;
            }
            Event::End(_) if too_deep > 0 => {
                too_deep -= 1;
                continue;
            }
            Event::Start(tag) => {
                // Colours wait for the closing fence, or each chunk would colour all lines again.
                if let Tag::CodeBlock(CodeBlockKind::Fenced(info)) = &tag {
                    let is_closed = source[range].trim_end().ends_with(['`', '~']);
                    code = is_closed.then(|| Highlighter::new(info));
                }
                let is_head = open.last().is_some_and(|parent| parent.tag == "thead");
                open.push(start(&tag, is_head));
                continue;
            }
            Event::End(_) => {
                code = None;
                Node::Element(open.pop().unwrap_or_default())
            }
            Event::Text(text) => match &mut code {
                Some(code) => element("span", "", coloured(code, &text)),
                None => Node::Text(text.into_string()),
            },
            Event::Code(text) => element("code", "", vec![Node::Text(text.into_string())]),
            Event::Html(text) | Event::InlineHtml(text) => Node::Text(text.into_string()),
            Event::SoftBreak | Event::HardBreak => Node::Text("\n".into()),
            Event::Rule => element("hr", "", Vec::new()),
            Event::TaskListMarker(is_done) => Node::Text(if is_done { "☑ " } else { "☐ " }.into()),
            _ => continue,
        };
        if let Some(parent) = open.last_mut() {
            parent.children.push(node);
        }
    }
    let mut settled = open.swap_remove(0).children;
    Parsed { last: settled.split_off(settled_count), settled, rest: source[last_start..].into() }
}

fn start(tag: &Tag<'_>, is_in_table_head: bool) -> Element {
    let (tag, value) = match tag {
        Tag::Heading { level, .. } => ("heading", (*level as u8).to_string()),
        Tag::BlockQuote(_) => ("blockquote", String::new()),
        Tag::CodeBlock(_) => ("pre", String::new()),
        Tag::List(Some(first)) => ("ol", first.to_string()),
        Tag::List(None) => ("ul", String::new()),
        Tag::Item => ("li", String::new()),
        Tag::Table(_) => ("table", String::new()),
        Tag::TableHead => ("thead", String::new()),
        Tag::TableRow => ("tr", String::new()),
        Tag::TableCell => (if is_in_table_head { "th" } else { "td" }, String::new()),
        Tag::Emphasis => ("em", String::new()),
        Tag::Strong => ("strong", String::new()),
        Tag::Strikethrough => ("del", String::new()),
        Tag::Link { dest_url, .. } => ("link", dest_url.to_string()),
        Tag::Image { dest_url, .. } => ("image", dest_url.to_string()),
        _ => ("p", String::new()),
    };
    Element { tag, value, children: Vec::new() }
}

fn coloured(highlighter: &mut Highlighter, code: &str) -> Vec<Node> {
    let mut runs = Vec::<(&str, String)>::new();
    for line in code.split_inclusive('\n') {
        let bare = line.trim_end_matches('\n');
        for (role, text) in highlighter.parts(bare).into_iter().chain([("", &line[bare.len()..])]) {
            match runs.last_mut() {
                Some((last, run)) if *last == role || text.is_empty() => *run += text,
                _ => runs.push((role, text.into())),
            }
        }
    }
    let node = |(role, text)| match role {
        "" => Node::Text(text),
        role => element("span", role, vec![Node::Text(text)]),
    };
    runs.into_iter().map(node).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_that_comes_in_pieces_ends_as_the_same_tree() {
        let blocks = [
            "# Head\n",
            "plain *words*\n",
            "\n",
            "- a\n",
            "  - b\n",
            "1. c\n",
            "> d\n",
            "```\n",
            "| a | b |\n",
            "|---|---|\n",
            "    code\n",
            "---\n",
            "<div>\n",
            "#tag\n",
            "中文\n",
        ];
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..2000 {
            let text: String = (0..8).filter_map(|_| random.choice(blocks)).collect();
            let (mut settled, mut parsed) = (Vec::new(), Parsed::default());
            for piece in text.chars().collect::<Vec<_>>().chunks(random.usize(1..9)) {
                parsed = parse(&(parsed.rest + &String::from_iter(piece)));
                settled.append(&mut parsed.settled);
            }
            let whole = parse(&text);
            let [in_pieces, at_once] = [[settled, parsed.last], [whole.settled, whole.last]]
                .map(|parts| json!(Vec::from_iter(parts.into_iter().flatten())));
            assert_eq!(in_pieces, at_once, "{text:?}");
        }
    }

    #[test]
    fn deep_nesting_is_drawn_flat() {
        let tree = serde_json::to_string(&parse(&format!("{} deep", ">".repeat(100_000)))).unwrap();
        assert_eq!(tree.matches("blockquote").count(), DEPTH_LIMIT);
    }
}
