//! A table that fits the terminal.

use super::rows::{DIM, PLAIN, Row};

const GAP: &str = " │ ";
const NARROWEST_COLUMN: usize = 6;

/// The first line is the head. The widest columns give way, and their cells wrap.
pub fn rows(lines: &[Vec<Row>], width: usize) -> Vec<Row> {
    let count = lines.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column: usize| {
        lines.iter().filter_map(|line| line.get(column)).map(Row::width).max().unwrap_or(0)
    };
    let mut widths: Vec<_> = (0..count).map(|column| widest(column).min(width)).collect();
    let room = width.saturating_sub(3 * count.saturating_sub(1));
    for _ in room..widths.iter().sum() {
        let Some(widest) = widths.iter_mut().max().filter(|widest| **widest > NARROWEST_COLUMN)
        else {
            break;
        };
        *widest -= 1;
    }
    let mut rows = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let cells: Vec<_> =
            line.iter().zip(&widths).map(|(cell, width)| cell.clone().wrapped(*width)).collect();
        for part in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut row = Row::default();
            for (column, cell) in cells.iter().enumerate() {
                let text = cell.get(part).cloned().unwrap_or_default();
                row = row.followed_by(&text);
                if column + 1 < cells.len() {
                    row = row
                        .and(PLAIN, &" ".repeat(widths[column].saturating_sub(text.width())))
                        .and(DIM, GAP);
                }
            }
            rows.push(row);
        }
        if at == 0 {
            rows.push(Row::of(
                DIM,
                &widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"),
            ));
        }
    }
    rows
}
