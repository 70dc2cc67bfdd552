//! A piece of Markdown as rows. A line break stays one, as people expect in a conversation.

use anstyle::Style;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::highlight::Highlighter;
use super::rows::{ACCENT, BOLD, DIM, PLAIN, Row};
use super::table;

#[derive(Default)]
struct Writer {
    width: usize,
    rows: Vec<Row>,
    line: Row,
    styles: Vec<Style>,
    /// For each open quote or list item: what goes ahead of its next row, and ahead of those after.
    margins: Vec<(Row, Row)>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    /// Where each open link leads, if that is worth showing.
    links: Vec<Option<String>>,
    code: Option<Highlighter>,
    table: Vec<Vec<Row>>,
}

pub fn parser(source: &str) -> Parser<'_> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(source, options)
}

pub fn rows(source: &str, width: usize) -> Vec<Row> {
    let mut writer = Writer { width, ..Writer::default() };
    parser(source).for_each(|event| writer.take(event));
    writer.end_line();
    writer.rows
}

impl Writer {
    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(PLAIN)
    }

    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if self.code.is_some() => {
                let rows: Vec<_> =
                    text.lines().filter_map(|line| Some(self.code.as_mut()?.row(line))).collect();
                rows.iter().for_each(|row| self.add(row));
            }
            Event::Html(text) => {
                self.line.push(self.style(), &text);
                self.end_line();
            }
            Event::Text(text) | Event::InlineHtml(text) => self.line.push(self.style(), &text),
            Event::Code(text) if super::rows::has_colour() => self.line.push(ACCENT, &text),
            Event::Code(text) => self.line.push(PLAIN, &format!("`{text}`")),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => self.add(&Row::of(DIM, &"─".repeat(self.room().min(40)))),
            Event::TaskListMarker(is_done) => {
                self.line.push(DIM, if is_done { "[x] " } else { "[ ] " })
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let style = self.style();
        let style = match tag {
            Tag::Emphasis => style.italic(),
            Tag::Strong | Tag::TableHead => style.bold(),
            Tag::Strikethrough => style.strikethrough(),
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                let is_shown = matches!(link_type, LinkType::Autolink | LinkType::Email)
                    || dest_url.starts_with("file://");
                self.links.push((!is_shown).then(|| dest_url.into_string()));
                style.underline()
            }
            Tag::TableRow | Tag::TableCell => style,
            block => self.start_block(block),
        };
        self.styles.push(style);
    }

    fn start_block(&mut self, tag: Tag<'_>) -> Style {
        self.end_line();
        if self.styles.is_empty() && !self.rows.is_empty() {
            self.rows.push(Row::default());
        }
        match tag {
            Tag::Heading { level, .. } => {
                self.line.push(DIM, &format!("{} ", "#".repeat(level as usize)));
                return BOLD;
            }
            Tag::BlockQuote(_) => self.margins.push((Row::of(DIM, "│ "), Row::of(DIM, "│ "))),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.code = Some(Highlighter::for_terminal(&info))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Highlighter::default()),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, *next + 1));
                let mark =
                    Row::of(DIM, &number.map_or("• ".into(), |number| format!("{number}. ")));
                let space = Row::of(PLAIN, &" ".repeat(mark.width()));
                self.margins.push((mark, space));
            }
            _ => {}
        }
        self.style()
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                let target =
                    self.links.pop().flatten().filter(|target| !self.line.text().ends_with(target));
                target.into_iter().for_each(|target| self.line.push(DIM, &format!(" ({target})")));
            }
            TagEnd::TableCell => {
                self.table.extend(self.table.is_empty().then(Vec::new));
                self.table
                    .last_mut()
                    .into_iter()
                    .for_each(|cells| cells.push(std::mem::take(&mut self.line)));
            }
            TagEnd::TableHead | TagEnd::TableRow => self.table.push(Vec::new()),
            TagEnd::Table => table::rows(&std::mem::take(&mut self.table), self.room())
                .iter()
                .for_each(|row| self.add(row)),
            TagEnd::CodeBlock => self.code = None,
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                self.margins.pop();
            }
            _ => self.end_line(),
        }
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().map(|(next, _)| next.width()).sum()).max(8)
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            std::mem::take(&mut self.line)
                .wrapped(self.room())
                .iter()
                .for_each(|row| self.add(row));
        }
    }

    fn add(&mut self, row: &Row) {
        let margins =
            self.margins.iter_mut().map(|(next, later)| std::mem::replace(next, later.clone()));
        self.rows.push(
            margins.fold(Row::default(), |all, margin| all.followed_by(&margin)).followed_by(row),
        );
    }
}
