//! Reading from an agent's words when its limit ends.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use regex::{Captures, Regex};

/// A monthly limit is the longest. Anything later is a misreading.
const LATEST: i64 = 32 * 24 * 3600;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r#"(?:\||resets?_?at"?: ?)(\d{10})\b"#,
        r#"(?:resets?|again)[ :"]*(?:at|on)?[ :"]*(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))"#,
        r#"(?:(?:resets?|again|retry) (?:in|after) |retry[_-]?(?:after|delay)"?: ?"?)((?:[\d.]+ ?[a-z]*[ ,]*(?:and )?)+)"#,
        r"(?:resets?|again) (?:at |on )?(?:([a-z]{3})[a-z]* (\d\d?)[a-z]*,? (?:\d{4},? )?(?:at )?)?(\d\d?)(?::(\d\d))? ?([ap]m)?\b(?: \(([\w/+-]+)\))?",
        r"([\d.]+) ?([a-z]*)",
    ]
    .map(|source| Regex::new(&format!("(?i-u){source}")).expect("a test reads each form"))
});

/// In Unix seconds, as `now` is.
pub fn reset_time(words: &str, now: i64) -> Option<i64> {
    let [epoch, iso, span, clock, part] = &*PATTERNS;
    let first = |pattern: &Regex| {
        pattern.captures(words).and_then(|found| found.get(1)).map(|found| found.as_str())
    };
    let time = first(epoch).and_then(|seconds| seconds.parse().ok());
    let time = time.or_else(|| first(iso)?.parse().ok().map(Timestamp::as_second));
    let time = time.or_else(|| {
        Some(
            now + part
                .captures_iter(first(span)?)
                .filter_map(|part| seconds(&part))
                .sum::<f64>()
                .min(1e9)
                .ceil() as i64,
        )
    });
    time.or_else(|| next_on_the_clock(&clock.captures(words)?, now))
        .filter(|time| (now..=now + LATEST).contains(time))
        .map(|time| time.max(now + 1))
}

fn seconds(part: &Captures<'_>) -> Option<f64> {
    let unit = match part[2].to_lowercase().as_bytes() {
        b"ms" | [b'm', b'i', b'l', ..] => 0.001,
        [b'd', ..] => 86400.0,
        [b'h', ..] => 3600.0,
        [b'm', ..] => 60.0,
        _ => 1.0,
    };
    Some(part[1].trim_end_matches('.').parse::<f64>().ok()? * unit)
}

fn next_on_the_clock(found: &Captures<'_>, now: i64) -> Option<i64> {
    let text = |group: usize| found.get(group).map(|part| part.as_str().to_lowercase());
    let number = |group: usize| text(group)?.parse::<i8>().ok();
    let hour = match text(5).as_deref() {
        Some(half) => number(3)? % 12 + if half == "pm" { 12 } else { 0 },
        None => number(4).and(number(3))?,
    };
    let time = Time::new(hour, number(4).unwrap_or(0), 0, 0).ok()?;
    let zone =
        text(6).map_or_else(|| Some(TimeZone::system()), |name| TimeZone::get(&name).ok())?;
    let today = Timestamp::from_second(now).ok()?.to_zoned_datetime(zone.clone()).date();
    let is_named = |day: &Date| {
        text(1).is_none_or(|month| {
            MONTHS[day.month() as usize - 1] == month && number(2) == Some(day.day())
        })
    };
    let days =
        std::iter::successors(Some(today), |day| day.tomorrow().ok()).take(33).filter(is_named);
    days.filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok())
        .map(Timestamp::as_second)
        .find(|time| *time > now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_time() {
        // 2025-10-09 08:00 UTC, which is midnight in Anchorage.
        const NOW: i64 = 1_759_996_800;
        for (words, wait) in [
            ("Claude AI usage limit reached|1760000400", Some(3600)),
            ("You've hit your limit · resets 11pm (America/Anchorage)", Some(23 * 3600)),
            ("Weekly limit reached ∙ resets Oct 11, 9:30am (UTC)", Some(49 * 3600 + 1800)),
            ("limit reached, resets 7am (UTC)", Some(23 * 3600)),
            ("5-hour usage limit reached. Resets in 4hr 10min.", Some(15_000)),
            ("Try again in 2 days 1 hour and 5 minutes.", Some(176_700)),
            ("Your quota will reset after 1h2m3s.", Some(3723)),
            ("Please retry in 20.5s", Some(21)),
            (r#"{"retryAfter": 30}"#, Some(30)),
            (r#"{"resetsAt":"2025-10-09T09:00:00Z"}"#, Some(3600)),
            ("usage limit reached|1750000000", None),
            ("try again in 999 days", None),
            ("Your quota will reset after 0s.", Some(1)),
            ("or try again at Nov 7th, 2025 8:00 AM (UTC).", Some(29 * 86_400)),
            ("try again 3 times", None),
            ("Quota exceeded.", None),
        ] {
            assert_eq!(reset_time(words, NOW).map(|time| time - NOW), wait, "{words}");
        }
    }
}
