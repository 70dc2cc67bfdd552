//! Reading an answer that is longer than the screen.
//!
//! A full-screen TUI keeps its own history. Herdr can scroll that, but it mixes Codex's pinned
//! prompt into the rows and gets none from Claude, so the tower turns the pages itself.

use std::time::{Duration, Instant};

use serde_json::json;

use super::handle::{Pane, Source};
use super::wait::PACE;
use crate::base::error::Result;
use crate::catalog::tui::{Answer, Paging, Reader, State, View};

/// Herdr's own limit, for a TUI that prints into the terminal's history.
const HISTORY_ROWS: u32 = 1000;
const PAGE_LIMIT: usize = 300;
const TIME_TO_TURN: Duration = Duration::from_millis(1500);
const PAGE_UP: &str = "\x1b[5~";
const PAGE_DOWN: &str = "\x1b[6~";

impl Pane {
    /// `view` is the screen at the end of the turn.
    pub(crate) fn whole_answer(
        &mut self,
        reader: &Reader,
        view: View,
        prompt: &str,
    ) -> Result<Answer> {
        let mut rows = reader.page(&view);
        let mut answer = reader.answer(&rows, prompt);
        let (paging, mut view, mut turned) =
            (reader.tui.screen.as_ref().and_then(|screen| screen.paging), view, 0);
        while let Some(paging) = paging.filter(|_| !answer.is_whole && turned < PAGE_LIMIT) {
            let Some(older) = self.turn_page(&view)? else { break };
            (turned, view) = (turned + 1, older);
            let Some(joined) = join(reader.page(&view), &rows, paging) else { break };
            rows = joined;
            answer = reader.answer(&rows, prompt);
        }
        if turned > 0 && self.is_at_rest()?.is_some() {
            self.type_keys(&PAGE_DOWN.repeat(turned + 2))?;
        } else if !answer.is_whole {
            let history =
                reader.view(&self.rows(Source::Recent, Some(HISTORY_ROWS), "text")?, "idle");
            answer = reader.answer(
                &history.text[..history.above].lines().map(String::from).collect::<Vec<_>>(),
                prompt,
            );
        }
        Ok(answer)
    }

    fn is_at_rest(&mut self) -> Result<Option<View>> {
        Ok(self.look()?.view.filter(|view| matches!(view.state, State::Ready | State::Draft(_))))
    }

    /// `None` at the top.
    fn turn_page(&mut self, shown: &View) -> Result<Option<View>> {
        self.type_keys(PAGE_UP)?;
        let (started, mut last) = (Instant::now(), None::<View>);
        while started.elapsed() < TIME_TO_TURN {
            std::thread::sleep(PACE / 8);
            let Some(view) = self.is_at_rest()? else { continue };
            // Twice the same, since a page may be drawn in parts.
            if view.text[..view.above] != shown.text[..shown.above]
                && last.as_ref().is_some_and(|last| last.text == view.text)
            {
                return Ok(Some(view));
            }
            last = Some(view);
        }
        Ok(None)
    }

    fn type_keys(&self, keys: &str) -> Result<()> {
        self.herdr
            .change("pane.send_text", json!({"pane_id": self.info.pane_id, "text": keys}))
            .map(drop)
    }
}

/// `None` when pages that should overlap do not. Blank rows are not compared: TUIs pad with them.
fn join(mut older: Vec<String>, newer: &[String], paging: Paging) -> Option<Vec<String>> {
    let filled =
        |rows: &[String]| (0..rows.len()).filter(|at| !rows[*at].is_empty()).collect::<Vec<_>>();
    let (ends, starts) = (filled(&older), filled(newer));
    let overlaps = |from: &usize| {
        ends.len() - from <= starts.len()
            && ends[*from..].iter().zip(&starts).all(|(end, start)| older[*end] == newer[*start])
    };
    // Where rows repeat, the step that the TUI takes decides.
    let step = if paging == Paging::Half { older.len() / 2 } else { older.len().saturating_sub(2) };
    match (0..ends.len()).filter(overlaps).map(|from| ends[from]).min_by_key(|at| at.abs_diff(step))
    {
        Some(at) => older.truncate(at),
        None if paging == Paging::Whole => older.truncate(ends.last().map_or(0, |last| last + 2)),
        None => return None,
    }
    older.extend_from_slice(&newer[starts.first().copied().unwrap_or(0)..]);
    Some(older)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_join_into_what_was_paged() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let row = |number: usize| match random.u8(..4) {
                0 if number % 2 == 1 => String::new(),
                1 if number % 4 == 3 => "}".into(),
                _ => format!("row {number}"),
            };
            let all: Vec<_> = (0..30 + seed as usize).map(row).collect();
            let (paging, step) =
                if seed % 2 == 0 { (Paging::Half, 15) } else { (Paging::Whole, 28) };
            let mut top = all.len() - 30;
            let mut rows = all[top..].to_vec();
            while top > 0 {
                top = top.saturating_sub(step);
                rows = join(all[top..top + 30].to_vec(), &rows, paging).unwrap();
            }
            assert_eq!(rows, all, "seed {seed}");
        }
    }
}
