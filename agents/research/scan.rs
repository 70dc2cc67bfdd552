//! One pass over the workspace that notes where a question's terms occur.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memchr::{memchr_iter, memmem};
use regex::bytes::Regex;

use super::paths;
use super::syntax::{self, Strength};
use super::terms::{self, Term, is_boundary};
use super::workspace::Workspace;

/// An import says that the thing is somewhere else.
const IMPORT_WEIGHT: f32 = 0.3;

/// How often one term occurs in each part of a file, weighted by likeness.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub body: f32,
    /// In the names of definitions, and in the headings of prose.
    pub defined: f32,
    /// In the comment that opens the file.
    pub summary: f32,
    pub file_name: f32,
    pub folder: f32,
}

pub struct Line {
    pub number: u32,
    /// One bit for each term.
    pub terms: u32,
    /// Those that are there in their own words, not as a synonym.
    pub exact: u32,
    /// The terms in the name that the line defines.
    pub defined: u32,
}

pub struct Scanned {
    pub path: String,
    pub bytes: usize,
    pub counts: Vec<Counts>,
    pub lines: Vec<Line>,
    /// Bit `n` is set if term `n` is directly followed by term `n + 1` somewhere.
    pub phrases: u32,
    /// One bit for each of the texts that were sought as they are.
    pub names: u32,
}

pub struct Scan {
    /// Those with any term.
    pub files: Vec<Scanned>,
    pub searched: usize,
    pub mean_bytes: f32,
}

#[derive(Default)]
struct Scratch {
    text: Vec<u8>,
    lower: Vec<u8>,
    /// The terms that each word stands for, and how well. Stemming is too slow to repeat.
    meanings: HashMap<Vec<u8>, Vec<(usize, f32)>>,
}

pub fn scan(workspace: &Workspace, terms: &[Term], names: &[&String]) -> Option<Scan> {
    // Searching for roots skips most of the text, which splitting it into words could not.
    let mut roots: Vec<_> = terms.iter().flat_map(Term::roots).collect();
    roots.sort_by_key(|root| (std::cmp::Reverse(root.len()), *root));
    roots.dedup();
    let roots =
        Regex::new(&roots.into_iter().map(regex::escape).collect::<Vec<_>>().join("|")).ok()?;
    let names: Vec<_> = names.iter().map(|name| name.to_ascii_lowercase()).collect();
    let (searched, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let files = workspace.visit(|scratch: &mut Scratch, path| {
        workspace.read(path, &mut scratch.text)?;
        searched.fetch_add(1, Relaxed);
        bytes.fetch_add(scratch.text.len(), Relaxed);
        scratch.lower.clear();
        scratch.lower.extend(scratch.text.iter().map(u8::to_ascii_lowercase));
        let mut file = Scanned {
            path: path.into(),
            bytes: scratch.text.len(),
            counts: vec![Counts::default(); terms.len()],
            lines: Vec::new(),
            phrases: 0,
            names: 0,
        };
        file.note_text(scratch, terms, &roots);
        file.note_path(terms);
        for (bit, name) in names.iter().enumerate() {
            let holds =
                memmem::find(&scratch.lower, name.as_bytes()).is_some() || path.contains(name);
            file.names |= u32::from(holds) << bit;
        }
        (!file.lines.is_empty() || file.counts.iter().any(|counts| counts.file_name > 0.0))
            .then_some(file)
    });
    let searched = searched.into_inner();
    Some(Scan { files, searched, mean_bytes: bytes.into_inner() as f32 / searched.max(1) as f32 })
}

impl Scanned {
    fn note_text(&mut self, scratch: &mut Scratch, terms: &[Term], roots: &Regex) {
        let Scratch { text, lower, meanings } = scratch;
        let (is_prose, summary_end) = (paths::is_prose(&self.path), summary_end(text));
        let (mut from, mut number, mut line, mut name) = (0, 1, 0..0, 0..0);
        let (mut last_terms, mut last_end, mut is_import) = (0u32, 0, false);
        while let Some(root) = roots.find_at(lower, from) {
            let start = root.start();
            // Pairs of Chinese characters overlap.
            from = start + 1;
            if !is_boundary(text, start) {
                continue;
            }
            let end = (root.end()..).find(|at| is_boundary(text, *at)).unwrap_or(text.len());
            let word = &lower[start..end];
            let meaning = match meanings.get(word) {
                Some(meaning) => meaning,
                None => meanings.entry(word.into()).or_insert(meaning(word, terms)),
            };
            if meaning.is_empty() {
                continue;
            }
            if start >= line.end {
                number += memchr_iter(b'\n', &text[line.end..start]).count() as u32;
                line = syntax::line_around(text, start);
                is_import = syntax::is_import(&text[line.clone()]);
                name = match &text[line.clone()] {
                    [b'#', ..] if is_prose => line.clone(),
                    _ if is_prose => 0..0,
                    code => syntax::definition(code)
                        .filter(|(_, strength)| *strength == Strength::Major)
                        .map_or(0..0, |(name, _)| line.start + name.start..line.start + name.end),
                };
                self.lines.push(Line { number, terms: 0, exact: 0, defined: 0 });
            }
            let (mut found, mut exact, is_defined) = (0, 0, name.contains(&start));
            for &(term, likeness) in meaning {
                let counts = &mut self.counts[term];
                counts.body += if is_import { likeness * IMPORT_WEIGHT } else { likeness };
                counts.defined += if is_defined { likeness } else { 0.0 };
                counts.summary += if start < summary_end { likeness } else { 0.0 };
                found |= 1 << term;
                exact |= u32::from(likeness > 0.5) << term;
            }
            if let Some(line) = self.lines.last_mut() {
                line.terms |= found;
                line.exact |= exact;
                line.defined |= if is_defined { found } else { 0 };
            }
            if start <= last_end + 2 {
                self.phrases |= last_terms & (found >> 1);
            }
            (last_terms, last_end) = (found, end);
        }
    }

    fn note_path(&mut self, terms: &[Term]) {
        let bare =
            self.path.rsplit_once('.').filter(|(bare, end)| !bare.is_empty() && !end.contains('/'));
        let bare = bare.map_or(&*self.path, |(bare, _)| bare);
        // Such a file goes by its folder's name.
        let bare = ["/mod", "/index", "/__init__"]
            .iter()
            .find_map(|end| bare.strip_suffix(end))
            .unwrap_or(bare);
        let (folders, name) = bare.rsplit_once('/').unwrap_or(("", bare));
        let (name, folders) = (terms::split(name), terms::split(folders));
        for (term, counts) in terms.iter().zip(&mut self.counts) {
            let best = |words: &[String]| {
                words.iter().map(|word| term.likeness_in_path(word)).fold(0.0, f32::max)
            };
            (counts.file_name, counts.folder) = (best(&name), best(&folders));
        }
    }
}

fn meaning(word: &[u8], terms: &[Term]) -> Vec<(usize, f32)> {
    let word = String::from_utf8_lossy(word);
    let stem = terms::stem(&word);
    let likenesses = terms.iter().map(|term| term.likeness(&word, &stem));
    likenesses.enumerate().filter(|(_, likeness)| *likeness > 0.0).collect()
}

/// Where the first lines of the file's opening comment end.
fn summary_end(text: &[u8]) -> usize {
    let lines = text.split_inclusive(|byte| *byte == b'\n').take(8);
    let is_opening = |line: &&[u8]| {
        syntax::is_comment(line) || line.starts_with(b"#!") || line.trim_ascii().is_empty()
    };
    lines.take_while(is_opening).map(<[u8]>::len).sum()
}
