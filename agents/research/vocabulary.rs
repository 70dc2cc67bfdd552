//! Words that say nothing, and words that say the same.

use super::paths::one_of;

/// Grammar, and the words with which any question about code is asked.
pub fn is_filler(word: &str) -> bool {
    one_of!(word;
        "a" "an" "the" "of" "in" "on" "at" "to" "for" "from" "by" "with" "into" "onto" "as" "and" "or"
        "but" "if" "so" "than" "then" "that" "this" "these" "those" "it" "its" "is" "are" "was"
        "were" "be" "been" "being" "am" "do" "does" "did" "done" "has" "have" "had" "can" "could"
        "should" "would" "will" "may" "might" "must" "we" "you" "me" "my" "our" "your" "they" "them"
        "their" "there" "here" "what" "which" "where" "when" "who" "whom" "whose" "why" "how"
        "whether" "not" "no" "any" "some" "all" "each" "every" "such" "also" "just" "about" "via"
        "up" "out" "off" "too" "very" "much" "many" "like" "while" "until" "after" "before" "over"
        "between" "through" "without" "inside" "within" "against" "because" "instead" "doesn" "don"
        "isn" "aren" "needn" "didn" "won" "wasn" "hasn" "shouldn" "couldn" "ve" "ll" "re"
        "please" "tell" "show" "find" "locate" "look" "want" "need" "get" "gets" "let" "lets"
        "code" "codebase" "repo" "project" "workspace" "crate" "logic" "happen" "happens" "live"
        "lives" "located" "implement" "implements" "implemented" "implementation" "defined"
        "defines" "define" "definition" "handled" "responsible" "used" "uses" "use" "using" "thing"
        "something" "actually" "exactly" "another" "other" "own" "one" "two" "several" "given")
}

/// Everyday words that describe code but are seldom in it, so their rarity would mislead.
pub fn is_vague(stem: &str) -> bool {
    one_of!(stem; "turn" "put" "take" "make" "made" "give" "go" "goe" "come" "keep" "kept" "pick"
        "decid" "choos" "chosen" "work" "deal" "figur" "learn" "know" "told" "say" "see" "offer"
        "provid" "produc" "obtain" "support" "perform" "allow" "let" "togeth" "again" "back" "away"
        "alreadi" "still" "itself" "big" "small" "larg" "kind" "way" "piec" "part" "same" "differ"
        "exist" "avail" "among" "across" "around" "often" "onli" "more" "most" "new" "old" "direct"
        "helper" "stuff" "place" "someon" "ever" "never" "alway" "down" "under" "dure" "both" "per"
        "few" "whole" "actual" "real" "certain" "plain" "rather" "versus" "earlier" "everi" "enough"
        "notic" "stop" "talk" "becom" "belong" "mean" "forget" "tri" "ask" "onc" "even" "yet"
        "quick" "fast" "huge" "long" "along" "behind" "outsid" "someth" "anyth" "everyth" "themselv")
}

/// Longer ones first, as they are removed in order.
pub const CHINESE_FILLERS: &str = "在哪里 在哪儿 是什么 为什么 哪个文件 什么地方 哪里 哪儿 在哪 哪个 哪些 什么 \
    怎么 如何 请问 实现 定义 代码 查找 搜索 负责 这个 一下 的 了 吗 呢 是 在 和 被 谁 请";

pub const ABBREVIATIONS: &str = include_str!("abbreviations.txt");
pub const THESAURUS: &str = include_str!("thesaurus.txt");

/// Each entry of such a list: the words that lead to it, and the words that it suggests.
pub fn entries(list: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(": ").unwrap_or((line, line)))
}

/// The plain form of verbs that no stemmer undoes.
pub fn regular(word: &str) -> &str {
    match word {
        "broken" => "break",
        "built" => "build",
        "caught" => "catch",
        "children" => "child",
        "chosen" | "chose" => "choose",
        "found" => "find",
        "freed" => "free",
        "frozen" => "freeze",
        "held" => "hold",
        "hidden" => "hide",
        "kept" => "keep",
        "made" => "make",
        "sent" => "send",
        "shown" => "show",
        "stolen" => "steal",
        "taken" => "take",
        "thrown" => "throw",
        "woken" => "wake",
        "written" | "wrote" => "write",
        _ => word,
    }
}
