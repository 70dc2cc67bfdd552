//! The tool with which an agent searches and reads its own conversation, of which a handover may have only a part.

use std::collections::VecDeque;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;
use crate::router::journal::{Entry, TurnRecord};
use crate::store::Store;

const PAGE: usize = 24 << 10;
/// For each text of a turn.
const TEXT_LIMIT: usize = 4 << 20;
const MOST_FOUND: usize = 60;
const AROUND: usize = 160;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Find the turns that have all of these words
    query: Option<String>,
    /// Instead: read the turn of this number
    turn: Option<u32>,
    /// With `turn`: where to go on
    offset: Option<usize>,
}

pub fn call(call: &Call, Arguments { query, turn, offset }: Arguments) -> Result<Value> {
    if let Some(number) = turn {
        let mut text = None;
        each_turn(call, |turn| {
            text = text.take().or((turn.number == number).then(|| whole(turn)))
        })?;
        let text = text.ok_or_else(|| {
            Error::new(
                Kind::NotFound,
                format!("there is no turn {number}"),
                "leave out `turn` to list them",
            )
        })?;
        let start = text.ceil_char_boundary(offset.unwrap_or(0));
        let end = text.ceil_char_boundary(start + PAGE);
        return Ok(
            json!({"turn": number, "text": text[start..end], "next_offset": (end < text.len()).then_some(end)}),
        );
    }
    let pattern =
        |word| regex::RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().ok();
    let words: Vec<_> =
        query.iter().flat_map(|query| query.split_whitespace()).filter_map(pattern).collect();
    let (mut found, mut count) = (VecDeque::new(), 0);
    each_turn(call, |turn| {
        let text = whole(turn);
        let Some(places) = words.iter().map(|word| word.find(&text)).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let around = places.first().map(|at| {
            &text[text.floor_char_boundary(at.start().saturating_sub(AROUND))
                ..text.ceil_char_boundary(at.end() + AROUND)]
        });
        found.push_back(json!({"turn": turn.number, "request": one_line(&turn.request, AROUND), "match": around}));
        found.drain(..found.len().saturating_sub(MOST_FOUND));
        count += 1;
    })?;
    Ok(json!({"found": count, "latest": found}))
}

fn whole(turn: &TurnRecord) -> String {
    format!("User: {}{}", turn.request, turn.account())
}

fn each_turn(call: &Call, mut take: impl FnMut(&TurnRecord)) -> Result<()> {
    let (mut store, id, mut turn) =
        (Store::open(&call.home)?, &call.caller.session, None::<TurnRecord>);
    let session = store.find(Path::new(""), id)?.key;
    store.read(session, |batch| {
        for entry in Entry::all(batch) {
            match &entry {
                Entry::Prompt { time, blocks } => {
                    let mut next = TurnRecord::begin(
                        turn.as_ref().map_or(1, |last| last.number + 1),
                        *time,
                        *blocks,
                        TEXT_LIMIT,
                    );
                    next.keeps_outputs = true;
                    turn.replace(next).iter().for_each(&mut take);
                }
                Entry::Update(update) if !update.session.is(id) => {}
                _ => turn.iter_mut().for_each(|turn| turn.take(&entry)),
            }
        }
        Ok(())
    })?;
    turn.iter().for_each(take);
    Ok(())
}
