//! How much a term says.

use crate::router::routing::hash;
use crate::store::records::terms::Script;

/// From `build.rs`, in order of hash: a term's hash, and in how many of 65,535 usual prompts it is.
const USUAL: &[[u8; 6]] = include_bytes!(concat!(env!("OUT_DIR"), "/usual.bin")).as_chunks().0;
/// A project's own counts outweigh the usual ones from about this many notes on.
const USUAL_NOTES: f32 = 100.0;
/// The share that is assumed for a term which no usual prompt has.
const RAREST: f32 = 1.0 / 8000.0;

/// Stems of words that tie a sentence together, or that any request has.
const FILLERS: &str = "a about abov actual after again against all alreadi also alway am an and ani anoth \
    anyth are aren around as at back be becaus been befor below between both but by can cannot could d did \
    didn do doe doesn don done down dure each either els even ever everi everyth first for from get give go \
    goe got had has have he here how i if in instead into is isn it itself just keep kind know last let \
    like ll look m make mani may mayb me might more most much must my need never new no nor not noth now of \
    off ok okay on onc one onli or other our out over own per pleas pls put quick rather re realli right s \
    same say see seem she should shouldn sinc so some someth still such sure t take tell than thank that \
    the their them then there these they thing think this those though through to too tri two under unless \
    until up us use ve veri via want was wasn way we well were what when where whether which while who whi \
    whole will with without won would yes yet you your 的 了 是 在 和 把 吗 呢 吧 这个 那个 一下 一个 可以 帮我 什么 怎么";

pub fn is_filler(term: &str) -> bool {
    static SET: std::sync::LazyLock<std::collections::HashSet<&str>> =
        std::sync::LazyLock::new(|| FILLERS.split(' ').collect());
    SET.contains(term) || script(term) == Some(Script::Hiragana)
}

fn script(term: &str) -> Option<Script> {
    term.chars().next().and_then(Script::of)
}

/// What part of a word the term is: a word without spaces has several pairs of characters.
pub fn share(term: &str) -> f32 {
    match (script(term), term.chars().count()) {
        (Some(Script::Han), 2) => 0.7,
        (Some(Script::Spaced), 3..) => 1.0,
        (Some(Script::Spaced), 2) if !term.starts_with(|c: char| c.is_ascii_digit()) => 0.8,
        _ => 0.35,
    }
}

/// The surprise, in nats, of meeting a term that `with` of a project's `notes` have.
pub fn weight(term: &str, with: u32, notes: u32) -> f32 {
    let key = hash(&[term]).to_be_bytes();
    let row = USUAL.binary_search_by(|row| row[..4].cmp(&key)).map(|at| USUAL[at]);
    let usual = row.map_or(0.0, |row| f32::from(u16::from_be_bytes([row[4], row[5]])) / 65535.0);
    // A single note that has it is no sign that it is common.
    let chance = (with.saturating_sub(1) as f32 + USUAL_NOTES * (usual + RAREST))
        / (notes as f32 + USUAL_NOTES);
    share(term) * -chance.clamp(RAREST, 0.9).ln()
}
