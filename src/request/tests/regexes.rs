//! The set of regexes means what regex-lite means by each.

use super::get;
use crate::policy::testing::policy;
use crate::request::regex::RegexMatches;
use crate::request::{PathRegex, RegexSetBuilder};

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "a", "B", "k", "s", "1", "/", "/", "é", "É", "-", "_", " ", "#", ".", ".*", ".*", ".+", "(/.*)?",
    "*", "+", "?", "*?", "{2}", "{0}", "{1,}", "{0,2}", "{ 1 }", "{", "}", ",", "|", "(", "(", ")", ")", "(?:",
    "(?<n>", "(?P<m>", "(?i)", "(?-i)", "(?-i:", "(?-s)", "(?m)", "(?R)", "(?x)", "(?U)", "(?-u)", "(?u:",
    "[", "[", "[^", "]", "]", "a-k", "&", "~", "[:alpha:]", "[:^lower:]", "[[:upper:]]", "[^/]", "[^é]",
    "[^\\W]", "[\\D]", "[a-é]", "^", "$", "\\A", "\\z", "\\b", "\\B", "\\<", "\\>", "\\b{start}",
    "\\b{end-half}", "\\d", "\\D", "\\w", "\\W", "\\s", "\\S", "\\n", "\\r", "\\.", "\\/", "\\ ", "\\x41",
    "\\xe9", "\\x{212a}", "\\u00c9", "\\",
];

/// The Kelvin sign and the long s fold to ASCII letters in Unicode, and `٣` is one of its digits.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "A", "b", "B", "k", "s", "1", "/", "/", "é", "É", "\u{212a}", "ſ", "٣", "\u{a0}", "-", "_", " ",
    "\n", "\r", ".", "]", "\u{fffd}",
];

fn join(rng: &mut fastrand::Rng, parts: &[&str], most: usize) -> String {
    (0..rng.usize(..=most))
        .map(|_| parts[rng.usize(..parts.len())])
        .collect()
}

fn set_of(sources: impl Iterator<Item = String>) -> Vec<PathRegex> {
    let mut builder = RegexSetBuilder::default();
    let add = |source: String| {
        let added = builder.add(&source, 1 << 17);
        let is_valid = |text: &str| regex_lite::Regex::new(&format!("(?i){text}")).is_ok();
        let loads_alone = is_valid(&source) && is_valid(&format!("^(?:{source})$"));
        assert_eq!(added.is_ok(), loads_alone, "{source:?}: {:?}", added.err());
        added.ok()
    };
    // regex-lite folds only part of a range that spans both cases, as `[?-i]` does.
    let spans_cases = |source: &String| source.contains('[') && source.contains("?-");
    let regexes = sources
        .filter(|it| !spans_cases(it))
        .filter_map(add)
        .collect();
    builder.finish().unwrap();
    regexes
}

#[test]
fn random_regexes_load_and_match_in_a_set_as_they_do_alone() {
    let (mut rng, mut matched) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..100 {
        let regexes = set_of((0..60).map(|_| join(&mut rng, TOKENS, 6)));
        for _ in 0..60 {
            let (path, found) = (join(&mut rng, PIECES, 4), RegexMatches::default());
            for regex in &regexes {
                let expected = regex.is_match(&path);
                let source = regex.as_written();
                assert_eq!(
                    regex.accepts(path.as_bytes(), &found, &Default::default()),
                    Some(expected),
                    "{source:?} on {path:?}"
                );
                matched += usize::from(expected);
            }
        }
    }
    assert!(matched > 5_000, "{matched}");
}

#[test]
fn a_byte_that_is_not_utf8_is_one_character() {
    assert!(get("/a%ff").is_limited_by("{path_regex: '/a.'}"));
    assert!(!get("/a%ff").is_limited_by("{path_regex: '/a\\w?'}"));
}

#[test]
fn the_largest_regexes_load() {
    let (dots, path) = ("{path_regex: '/.{1500}'}", format!("/{}", "é".repeat(1500)));
    assert!(get(&path).is_limited_by(dots) && !get(path + "a").is_limited_by(dots));
    let nested = format!("{{path_regex: '/{}a{}'}}", "(".repeat(45), ")".repeat(45));
    assert!(get("/a").is_limited_by(&nested));
}

/// Building DFA states is the only work that grows with the regexes, and each is one allocation.
#[test]
fn a_long_path_builds_few_states_for_many_regexes() {
    for shape in [
        ".*/exportN",
        "/api/.*/exportN",
        ".*/exportN/.*",
        ".*/exportN(/.*)?",
    ] {
        let regexes = (0..200).map(|number| shape.replace('N', &number.to_string()));
        let rule = |(number, regex)| {
            format!("{{name: r{number}, limit: 1, match: {{path_regex: '{regex}'}}}}")
        };
        let rules = Vec::from_iter(regexes.enumerate().map(rule)).join(", ");
        let policy = policy(&format!("rate_limits: [{rules}]"));
        let mut rng = fastrand::Rng::with_seed(2);
        let middle: String = (0..6_000)
            .map(|_| format!("/export{}", rng.u32(1..2_000)))
            .collect();
        let sample = get(format!("/api{middle}/export7"));
        let built = allocation_counter::measure(|| {
            let count = sample.under(&policy, |request| {
                policy.rate_limits.matching(request).count()
            });
            // With no budget left, all would match.
            assert!((1..200).contains(&count), "{shape}: {count}");
        });
        assert!(built.count_total < 1_500, "{shape}: {built:?}");
    }
}

#[test]
fn a_path_that_is_too_dear_to_decide_gains_nothing() {
    let mut rng = fastrand::Rng::with_seed(3);
    let noise: String = (0..60_000).map(|_| ['a', 'b'][rng.usize(..2)]).collect();
    let limited = policy("rate_limits: [{name: a, limit: 1, match: {path_regex: '.*a.{20}'}}]");
    let exempt = policy("exempt: [{path_regex: '.*a.{20}'}]");
    let holds = |start: &str, end: char| {
        let sample = get(format!("/{start}{end}{}", "b".repeat(20)));
        let mut found = [false; 2];
        let built = allocation_counter::measure(|| {
            found = [
                sample.under(&limited, |it| limited.rate_limits.first(it).is_some()),
                sample.under(&exempt, |it| exempt.exempt.first(it).is_some()),
            ];
        });
        assert!(built.count_total < 10_000, "{built:?}");
        found
    };
    assert_eq!(holds(&noise, 'a'), [true, false]);
    assert_eq!(holds(&noise, 'b'), [true, false]);
    assert_eq!(holds(noise.get(40_000..40_230).unwrap(), 'a'), [true, true]);
    assert_eq!(
        holds(noise.get(50_000..50_230).unwrap(), 'b'),
        [false, false]
    );
}
