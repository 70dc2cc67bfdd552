//! One pass over the workspace that notes where a question's terms occur.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

use super::forms::{Form, Kind};
use super::matcher::{Matcher, Memo};
use super::workspace::Workspace;
use super::zones::{ZONES, Zone, Zones};

/// Past this many, hits are only counted, and the best files are read again. It bounds memory.
const MAX_KEPT_HITS: usize = 500_000;

#[derive(Clone, Copy)]
pub struct Hit {
    pub line: u32,
    pub form: u16,
    pub zone: Zone,
    /// It directly follows the word of the hit before.
    pub follows: bool,
}

/// Where one form occurs in a file.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub form: u16,
    pub zones: [u16; ZONES],
    pub in_name: bool,
    pub in_folder: bool,
}

pub struct Scanned {
    pub path: String,
    pub bytes: usize,
    /// In the order of the forms, and only for those that occur.
    pub tallies: Vec<Tally>,
    pub hits: Option<Vec<Hit>>,
    /// How many lines begin with `if`.
    pub branches: usize,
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
pub struct Scratch {
    text: Vec<u8>,
    hits: Vec<Hit>,
    memo: Memo,
}

pub struct Scanner<'a> {
    workspace: &'a Workspace,
    forms: &'a [Form],
    matcher: Matcher<'a>,
}

impl<'a> Scanner<'a> {
    pub fn new(workspace: &'a Workspace, forms: &'a [Form]) -> Self {
        Self { workspace, forms, matcher: Matcher::new(forms) }
    }

    pub fn scan(&self, names: &[&String]) -> Option<Scan> {
        let in_any_case = |name: &&String| {
            RegexBuilder::new(&regex::escape(name)).case_insensitive(true).build().ok()
        };
        let names: Vec<Regex> = names.iter().map(in_any_case).collect::<Option<_>>()?;
        let [searched, bytes, hits] = [const { AtomicUsize::new(0) }; 3];
        let files = self.workspace.visit(|scratch: &mut Scratch, path| {
            self.read(path, scratch)?;
            searched.fetch_add(1, Relaxed);
            bytes.fetch_add(scratch.text.len(), Relaxed);
            let tallies =
                Some(self.tallies(path, scratch)).filter(|tallies| !tallies.is_empty())?;
            let is_kept = hits.fetch_add(scratch.hits.len(), Relaxed) < MAX_KEPT_HITS;
            let holds =
                |name: &Regex| name.is_match(&scratch.text) || name.is_match(path.as_bytes());
            Some(Scanned {
                path: path.into(),
                bytes: scratch.text.len(),
                tallies,
                hits: is_kept.then(|| scratch.hits.clone()),
                branches: branches(&scratch.text),
                names: names.iter().rev().fold(0, |bits, name| bits << 1 | u32::from(holds(name))),
            })
        });
        let searched = searched.into_inner();
        Some(Scan {
            files,
            searched,
            mean_bytes: bytes.into_inner() as f32 / searched.max(1) as f32,
        })
    }

    pub fn hits(&self, file: &Scanned, scratch: &mut Scratch) -> Vec<Hit> {
        let again = || self.read(&file.path, scratch).map(|()| scratch.hits.clone());
        file.hits.clone().or_else(again).unwrap_or_default()
    }

    fn read(&self, path: &str, scratch: &mut Scratch) -> Option<()> {
        let Scratch { text, hits, memo } = scratch;
        self.workspace.read(path, text)?;
        hits.clear();
        let (mut zones, mut last_end) = (Zones::new(path, text), 0);
        self.matcher.find(text, memo, |word, forms| {
            let (line, zone) = zones.at(word.start);
            let follows = word.start <= last_end + 2;
            hits.extend(forms.iter().map(|&form| Hit { line, form, zone, follows }));
            last_end = word.end;
        });
        Some(())
    }

    fn tallies(&self, path: &str, scratch: &mut Scratch) -> Vec<Tally> {
        let forms = 0..self.forms.len() as u16;
        let mut tallies: Vec<_> = forms.map(|form| Tally { form, ..Tally::default() }).collect();
        for hit in &scratch.hits {
            let count = &mut tallies[usize::from(hit.form)].zones[hit.zone as usize];
            *count = count.saturating_add(1);
        }
        let (folders, name) = folders_and_name(path);
        self.matcher.find(folders.as_bytes(), &mut scratch.memo, |_, forms| {
            forms.iter().for_each(|form| tallies[usize::from(*form)].in_folder = true);
        });
        self.matcher.find(name.as_bytes(), &mut scratch.memo, |_, forms| {
            forms.iter().for_each(|form| tallies[usize::from(*form)].in_name = true);
        });
        // File names are often run together or cut short, as in `rwlock` and `sel`.
        for (form, tally) in self.forms.iter().zip(&mut tallies) {
            tally.in_name |= match form.kind {
                Kind::Longer => name.contains(&form.stem),
                Kind::Cut => name
                    .split(['_', '-'])
                    .any(|word| word.len() == 3 && form.stem.starts_with(word)),
                _ => false,
            };
        }
        tallies.retain(|tally| tally.in_name || tally.in_folder || tally.zones != [0; ZONES]);
        tallies.shrink_to_fit();
        tallies
    }
}

fn folders_and_name(path: &str) -> (&str, &str) {
    let bare = path.rsplit_once('.').filter(|(bare, end)| !bare.is_empty() && !end.contains('/'));
    let bare = bare.map_or(path, |(bare, _)| bare);
    // Such a file goes by its folder's name.
    let bare = ["/mod", "/index", "/__init__"]
        .iter()
        .find_map(|end| bare.strip_suffix(end))
        .unwrap_or(bare);
    bare.rsplit_once('/').unwrap_or(("", bare))
}

fn branches(text: &[u8]) -> usize {
    let is_indented = |at: &usize| matches!(text[..*at], [.., b' ', b' '] | [.., b'\t']);
    memmem::find_iter(text, "if ").filter(is_indented).count()
}
