//! Exact questions: a name's definitions or uses, a text, or a file's name.

use memchr::memchr_iter;
use regex::bytes::{Regex, RegexBuilder};

use super::findings::{Excerpt, Findings, Place};
use super::paths::{self, Role};
use super::question::{Lookup, Name};
use super::syntax::{self, Strength, is_name_byte};
use super::workspace::Workspace;
use crate::base::markdown::span;

const MAX_DEFINITIONS: usize = 5;
/// Only so many definitions in one file are traced to their type.
const MAX_TRACED: usize = 200;
const MAX_FILES: usize = 20;
const MAX_LINES_A_FILE: usize = 5;

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Kind {
    /// In a comment, an import or prose.
    Mention,
    Use,
    Definition(Strength),
}

struct Match {
    line: u32,
    kind: Kind,
    same_case: bool,
    /// It is a definition in the type or file that the question names.
    is_owners: bool,
}

struct Matches {
    path: String,
    lines: Vec<Match>,
    weight: f32,
}

pub fn run(workspace: &Workspace, lookup: &Lookup) -> Option<Findings> {
    match lookup {
        Lookup::Files(pattern) => files(workspace, pattern),
        Lookup::Text(text) => {
            // A marker such as TODO is a whole word, and a question's case is not to be trusted.
            let is_marker = text.bytes().all(|byte| byte.is_ascii_uppercase());
            let mut found = search(workspace, text, is_marker, None)?;
            prefer(&mut found, |own| own.same_case);
            list(found, "Lines with this text", text)
        }
        Lookup::Uses(name) => {
            let mut found = search_name(workspace, name)?;
            let is_used = prefer(&mut found, |own| own.kind != Kind::Definition(Strength::Major));
            let is_called = prefer(&mut found, |own| own.kind != Kind::Mention);
            let heading = match (is_used, is_called) {
                (true, true) => "Uses",
                (true, false) => "No use in code, only mentions",
                (false, _) => "No use, only the definition",
            };
            list(found, heading, &name.own)
        }
        Lookup::Definition(name) => {
            let mut found = search_name(workspace, name)?;
            let is_owners = prefer(&mut found, |own| own.is_owners);
            let is_defined = [Strength::Major, Strength::Minor]
                .iter()
                .any(|strength| prefer(&mut found, |own| own.kind == Kind::Definition(*strength)));
            let heading = match &name.owner {
                Some(owner) if !is_owners && owner.starts_with(char::is_uppercase) => {
                    format!("No definition in {} itself. Others of that name", span(owner))
                }
                _ => "Definitions".into(),
            };
            is_defined.then(|| definitions(found, heading))
        }
    }
}

fn search_name(workspace: &Workspace, name: &Name) -> Option<Vec<Matches>> {
    let mut found = search(workspace, &name.own, true, name.owner.as_deref())?;
    prefer(&mut found, |own| own.same_case);
    Some(found)
}

/// Keeps only the lines that fit, unless none does. Says whether any did.
fn prefer(found: &mut Vec<Matches>, fits: impl Fn(&Match) -> bool) -> bool {
    let any = found.iter().flat_map(|file| &file.lines).any(&fits);
    if any {
        found.retain_mut(|file| {
            file.lines.retain(&fits);
            !file.lines.is_empty()
        });
    }
    any
}

fn in_any_case(text: &str) -> Option<Regex> {
    RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok()
}

/// The files that hold `sought`, the likeliest first.
fn search(
    workspace: &Workspace,
    sought: &str,
    whole: bool,
    owner: Option<&str>,
) -> Option<Vec<Matches>> {
    let pattern = in_any_case(sought).filter(|_| !sought.is_empty())?;
    let mut found = workspace.visit(|text: &mut Vec<u8>, path| {
        workspace.read(path, text)?;
        let mut lines = matching_lines(text, &pattern, sought, whole, !paths::is_prose(path));
        if lines.is_empty() {
            return None;
        }
        let is_named = |name: &str| {
            path.replace('_', "").to_lowercase().contains(&name.replace('_', "").to_lowercase())
        };
        let mut weight = Role::of(path).weight() * if is_named(sought) { 1.2 } else { 1.0 };
        if let Some(owner) = owner {
            let mentions = memchr::memmem::find_iter(text, owner).count();
            if mentions == 0 && !is_named(owner) {
                return None;
            }
            mark_owners(&mut lines, text, path, owner);
            weight *= (2.0 + mentions as f32).ln() * if is_named(owner) { 2.0 } else { 1.0 };
        }
        // Of two files of a kind, the one that says the name more often is nearer to its home.
        weight += (lines.len() as f32).ln() / 100.0;
        Some(Matches { path: path.into(), lines, weight })
    });
    found.sort_by(|a, b| b.weight.total_cmp(&a.weight).then_with(|| a.path.cmp(&b.path)));
    Some(found).filter(|found| !found.is_empty())
}

/// An owner in lower case may be a module, and so a file.
fn mark_owners(matches: &mut [Match], text: &[u8], path: &str, owner: &str) {
    let is_module = !owner.starts_with(char::is_uppercase)
        && std::path::Path::new(path).file_stem().is_some_and(|stem| stem == owner);
    let lines: Vec<_> = text.split(|byte| *byte == b'\n').collect();
    let definitions = matches.iter_mut().filter(|own| matches!(own.kind, Kind::Definition(_)));
    for found in definitions.take(MAX_TRACED) {
        found.is_owners = is_module || syntax::belongs_to(&lines[..found.line as usize], owner);
    }
}

fn matching_lines(
    text: &[u8],
    pattern: &Regex,
    sought: &str,
    whole: bool,
    is_code: bool,
) -> Vec<Match> {
    let mut matches: Vec<Match> = Vec::new();
    let (mut number, mut line, mut defined) = (1, 0..0, None);
    for hit in pattern.find_iter(text) {
        let touches_name = |at: usize| text.get(at).copied().is_some_and(is_name_byte);
        if whole && (touches_name(hit.start().wrapping_sub(1)) || touches_name(hit.end())) {
            continue;
        }
        if hit.start() >= line.end {
            number += memchr_iter(b'\n', &text[line.end..hit.start()]).count() as u32;
            line = syntax::line_around(text, hit.start());
            let code = &text[line.clone()];
            let is_code = is_code && !syntax::is_comment(code);
            let name = is_code.then(|| syntax::definition(code));
            defined = name.filter(|name| name.is_some() || !syntax::is_import(code));
        }
        let kind = match &defined {
            None => Kind::Mention,
            Some(Some((name, strength))) if line.start + name.start == hit.start() => {
                Kind::Definition(*strength)
            }
            Some(_) => Kind::Use,
        };
        let same_case = hit.as_bytes() == sought.as_bytes();
        match matches.last_mut().filter(|last| last.line == number) {
            Some(last) if (last.same_case, last.kind) >= (same_case, kind) => {}
            Some(last) => (last.same_case, last.kind) = (same_case, kind),
            None => matches.push(Match { line: number, kind, same_case, is_owners: false }),
        }
    }
    matches
}

fn count(found: &[Matches]) -> usize {
    found.iter().map(|file| file.lines.len()).sum()
}

fn definitions(found: Vec<Matches>, heading: String) -> Findings {
    let from_each = (MAX_DEFINITIONS / found.len()).max(2);
    let all = found.iter().flat_map(|file| {
        file.lines.iter().take(from_each).map(|line| Place {
            path: file.path.clone(),
            lines: vec![line.line],
            excerpt: Excerpt::Passage,
        })
    });
    let places: Vec<_> = all.take(MAX_DEFINITIONS).collect();
    Findings { heading, left_out: count(&found) - places.len(), places }
}

fn list(found: Vec<Matches>, heading: &str, sought: &str) -> Option<Findings> {
    let total = count(&found);
    let places = found.into_iter().take(MAX_FILES).map(|file| Place {
        path: file.path,
        lines: file.lines.iter().take(MAX_LINES_A_FILE).map(|line| line.line).collect(),
        excerpt: Excerpt::Lines(sought.into()),
    });
    let places: Vec<_> = places.collect();
    let cited: usize = places.iter().map(|place| place.lines.len()).sum();
    Some(Findings { heading: heading.into(), places, left_out: total - cited })
}

/// `pattern` is the end of a path, in which `*` is any text and the extension may be left off.
fn files(workspace: &Workspace, pattern: &str) -> Option<Findings> {
    let glob = regex::escape(pattern.trim_start_matches("./"));
    let glob = glob.replace(r"\*\*/", "(.*/)?").replace(r"\*", "[^/]*");
    let extension = if pattern.contains('.') { "" } else { r"(\.[^/]*)?" };
    let pattern = regex::Regex::new(&format!("(?i)(^|/){glob}{extension}$")).ok()?;
    let mut found =
        workspace.visit(|(): &mut (), path| pattern.is_match(path).then(|| path.to_string()));
    found.sort_by_cached_key(|path| (path.matches('/').count(), path.clone()));
    let left_out = found.len().saturating_sub(MAX_FILES);
    let places = found.into_iter().take(MAX_FILES);
    let places: Vec<_> =
        places.map(|path| Place { path, lines: vec![1], excerpt: Excerpt::None }).collect();
    (!places.is_empty()).then(|| Findings { heading: "Files".into(), places, left_out })
}
