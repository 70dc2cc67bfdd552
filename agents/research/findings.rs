//! What a search hands to the answer.

pub struct Findings {
    /// What the places are, as in "Definitions of".
    pub heading: String,
    pub places: Vec<Place>,
    /// How many more matches there are than are cited.
    pub left_out: usize,
}

pub struct Place {
    pub path: String,
    /// Counted from 1, and never empty.
    pub lines: Vec<u32>,
    pub excerpt: Excerpt,
}

#[derive(Clone)]
pub enum Excerpt {
    None,
    /// Each cited line, cut around this text if it is long.
    Lines(String),
    /// The cited line with its neighbours.
    Passage,
}
