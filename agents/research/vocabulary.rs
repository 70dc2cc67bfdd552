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
        "isn" "please" "tell" "show" "find" "locate" "look" "want" "need" "get" "gets" "let" "lets"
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
        "helper" "stuff" "place" "someon" "ever" "never" "alway" "down" "under" "dure" "both" "per")
}

/// Longer ones first, as they are removed in order.
pub const CHINESE_FILLERS: &str = "在哪里 在哪儿 是什么 为什么 哪个文件 什么地方 哪里 哪儿 在哪 哪个 哪些 什么 \
    怎么 如何 请问 实现 定义 代码 查找 搜索 负责 这个 一下 的 了 吗 呢 是 在 和 被 谁 请";

/// Each line holds a word, its abbreviations and its near synonyms in programs.
const RELATED: &str = "\
argument arg parameter param
address addr
allocate alloc
application app
asynchronous async
attribute attr
authenticate auth login credential
authorize auth permission
boolean bool
buffer buf
calculate compute
cancel abort
certificate cert
channel chan
character char
check validate verify
checksum hash digest crc
choose select pick
close shutdown
color colour
command cmd
compare cmp
configuration config cfg settings
connection conn
context ctx
convert conversion cast
create build construct
database db
decompress inflate
delete remove strip
detect probe
dependency dep
deserialize de
directory dir folder
documentation doc
duplicate dup
enforce guard
environment env
error err failure
execute exec run
expression expr
format fmt print display render
function fn func
generate gen
identifier ident id
implementation impl
index idx
information info
initialize init setup
integer int
iterate iter
length len size
library lib
limit max bound
literal lit
maximum max
memory mem
merge combine join
message msg
minimum min
module mod
number num numeric
object obj
operation op
operator op
option opt flag
package pkg
password passwd
pattern pat
pointer ptr
position pos offset
postgresql postgres pg
previous prev
protocol proto
random rand rng
receive recv
reference ref
repository repo
request req
resolve resolution
response resp reply
sequence seq
serialize ser
socket sock
specification spec
split cut divide
start spawn launch
statement stmt
statistics stats metrics
store save persist
string str text
synchronize sync
temporary temp tmp
terminal tty
terminate kill
timezone tz
transaction tx txn
utility util helper
value val
variable var
webassembly wasm
websocket ws";

pub fn related_words() -> impl Iterator<Item = std::str::Split<'static, char>> {
    RELATED.lines().map(|line| line.split(' '))
}

/// The plain form of verbs that no stemmer undoes.
pub fn regular(word: &str) -> &str {
    match word {
        "built" => "build",
        "caught" => "catch",
        "chosen" | "chose" => "choose",
        "found" => "find",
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
