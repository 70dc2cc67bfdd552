//! Finding stored conversations, by project and by their words, and forking or closing one.

use std::collections::BTreeSet;
use std::path::Path;

use crate::acp::{Raw, SessionId, Splice, kind, typed};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::json::TextDecoder;
use crate::base::presence::HostId;
use crate::base::repository;
use crate::base::text::{counted, one_line};
use crate::router::journal::Entry;
use crate::store::records::note::normal;
use crate::store::records::terms;
use crate::store::{Filter, Listed, Pages, Save, Store, Summary};

/// Sessions in one transaction, during which no turn can be saved.
const INDEXED_AT_ONCE: usize = 200;
/// A longer line is taken in parts.
const LINE_LIMIT: usize = 64 << 10;

pub fn in_project_of(folder: &Path) -> Filter {
    let root = repository::root(folder);
    let text = Some(root.to_string_lossy().into());
    // Without git, the folders below are other projects.
    if repository::is_repository(&root) {
        Filter { project: text, ..Filter::default() }
    } else {
        Filter { cwd: text, ..Filter::default() }
    }
}

/// Those that people have held in this project, the latest first.
pub fn recent(store: &mut Store, folder: &Path, limit: usize) -> Result<Vec<Listed>> {
    let mut sessions = store.list(&Filter {
        without_helpers: true,
        limit: Some(limit),
        ..in_project_of(folder)
    })?;
    let root = repository::root(folder);
    sessions.retain(|session| {
        session.summary.turns > 0 && repository::root(session.cwd.as_ref()) == root
    });
    Ok(sessions)
}

pub fn latest(store: &mut Store, folder: &Path) -> Result<Listed> {
    recent(store, folder, 200)?.into_iter().next().ok_or_else(|| {
        Error::new(
            Kind::NotFound,
            "this project has had no conversation under its present path",
            "start one with `tower`, or pass --session with an id from `tower session list --all`",
        )
    })
}

/// Each session that has all of the words in its prompts and answers, with the line that has most of them.
pub fn search(store: &mut Store, words: &str, filter: &Filter) -> Result<Vec<(Listed, String)>> {
    let wanted = terms::of(&normal(words), false);
    if wanted.is_empty() {
        return Err(Error::usage("there is no word to search for", "give letters or digits"));
    }
    for sessions in store.unindexed()?.chunks(INDEXED_AT_ONCE) {
        let mut indexed = Vec::new();
        for session in sessions {
            let mut all =
                BTreeSet::from_iter(terms_of(session.title.as_deref().unwrap_or_default()));
            each_line(store, session, |line| {
                all.extend(terms_of(line));
                true
            })?;
            indexed.push((session, Vec::from_iter(all).join(" ")));
        }
        store.index(&indexed)?;
    }
    let found = store.with_terms(&wanted, filter)?;
    let with_line = |session: Listed| {
        let mut best = (0, String::new());
        each_line(store, &session, |line| {
            let terms = terms_of(line);
            let count = wanted.iter().filter(|term| terms.contains(term)).count();
            if count > best.0 {
                best = (count, around(line, &wanted));
            }
            count < wanted.len()
        })?;
        Ok((session, best.1))
    };
    found.into_iter().map(with_line).collect()
}

fn terms_of(text: &str) -> Vec<String> {
    let mut all = terms::of(&normal(text), true);
    // Only with its capitals does an identifier show its parts.
    all.extend(terms::of(text, false));
    all
}

/// From a few words ahead of the first that is wanted.
fn around(line: &str, wanted: &[String]) -> String {
    let words: Vec<_> = line.split_whitespace().collect();
    let first =
        words.iter().position(|word| terms_of(word).iter().any(|term| wanted.contains(term)));
    let start = first.unwrap_or(0).saturating_sub(4);
    one_line(&format!("{}{}", if start > 0 { "…" } else { "" }, words[start..].join(" ")), 200)
}

/// The lines of the prompts and answers, for as long as `take` says to go on.
fn each_line(
    store: &mut Store,
    session: &Listed,
    mut take: impl FnMut(&str) -> bool,
) -> Result<()> {
    let (mut open, mut decoder) = (String::new(), TextDecoder::default());
    let mut pages = Pages::of(session.key);
    while pages.has_more() {
        for entry in pages.next(store)?.iter().flat_map(|batch| Entry::all(&batch.text)) {
            match entry {
                Entry::Text { kind: kind::AGENT_MESSAGE_CHUNK, text, .. } => {
                    open += &decoder.decode(text)
                }
                Entry::Prompt { blocks, .. } => {
                    typed(blocks)
                        .filter_map(|block| block.get("text").and_then(Raw::text))
                        .for_each(|text| open.extend(["\n", &text, "\n"]));
                }
                _ => open.push('\n'),
            }
        }
        // A word may be split between two batches.
        let ends_part = |c: char| c == '\n' || (open.len() > LINE_LIMIT && c == ' ');
        let whole = if pages.has_more() && open.len() < 4 * LINE_LIMIT {
            open.rfind(ends_part).unwrap_or(0)
        } else {
            open.len()
        };
        if !open.drain(..whole).as_str().lines().filter(|line| !line.is_empty()).all(&mut take) {
            break;
        }
    }
    Ok(())
}

/// A new conversation with the turns up to `last`. Its agent gets them as a handover. Returns its id.
pub fn fork(store: &mut Store, session: &Listed, last: Option<u32>) -> Result<String> {
    let turns = last.unwrap_or(session.summary.turns);
    if !(1..=session.summary.turns).contains(&turns) {
        let message = format!("the conversation has {}", counted(session.summary.turns, "turn"));
        return Err(Error::usage(message, "give the number of one of them, counted from 1"));
    }
    let (id, host) = (SessionId::random(), HostId::of_a_client());
    let (state, is_whole) = (store.stored(&session.id)?.state, turns == session.summary.turns);
    let mut save = Save {
        id: id.to_string(),
        is_new: true,
        cwd: session.cwd.clone(),
        topic: Some(format!(
            "Fork of {}",
            session.title.as_ref().or(session.name.as_ref()).unwrap_or(&session.id)
        )),
        summary: Summary { turns, is_fork: true, ..Summary::default() },
        state: None,
        entries: String::new(),
        release: true,
    };
    let (mut pages, mut turn) = (Pages::of(session.key), 0);
    while pages.has_more() && turn <= turns {
        for entry in pages.next(store)?.iter().flat_map(|batch| Entry::all(&batch.text)) {
            turn += u32::from(matches!(entry, Entry::Prompt { .. }));
            if let (Entry::Agent { name, .. }, true) = (&entry, turn <= turns) {
                save.summary.agent = Some(name.to_string());
            }
            match entry {
                _ if turn > turns => break,
                Entry::Update(update) if update.session.is(&session.id) => save.entries.extend([
                    "update ",
                    &Splice::new(update.line).replace(update.session, id.json()).finish(),
                    "\n",
                ]),
                entry => entry.write(&mut save.entries),
            }
        }
        save.state = Some(crate::router::state_for_fork(
            &state,
            save.summary.agent.as_deref().filter(|_| !is_whole),
        ));
        store.save(&host, std::slice::from_ref(&save))?;
        (save.is_new, save.entries) = Default::default();
    }
    Ok(save.id)
}

/// Stops its agents, and closes the panes that the tower has opened for it. One in use needs `by_force`.
pub fn close(home: &Home, store: &mut Store, id: &str, by_force: bool) -> Result<()> {
    crate::host::background::dismiss(home, store, id, by_force)?;
    super::herdr::owned::close_those_of(home, &store.stored(id)?.state);
    Ok(())
}
