//! The manual lists the stats that exist, and no others.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use spillway_rig::checkout;

/// The stat names in `text` that stand between two of `quote`.
fn names(text: &str, quote: char) -> impl Iterator<Item = String> {
    let is_name = |word: &&str| word.chars().all(|c| c == '_' || c.is_ascii_lowercase());
    let quoted = text
        .split(quote)
        .filter(|word| word.starts_with("spillway_"));
    quoted.filter(is_name).map(String::from)
}

fn names_in_code(path: &Path) -> BTreeSet<String> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries
            .flat_map(|entry| names_in_code(&entry.unwrap().path()))
            .collect();
    }
    let code = fs::read_to_string(path).unwrap();
    let before_tests = code.split("mod tests {").next().unwrap();
    names(before_tests, '"').collect()
}

#[test]
fn every_stat_has_a_row_in_the_manual() {
    let manual = fs::read_to_string(checkout("docs/telemetry.md")).unwrap();
    let first_cells = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    let documented: BTreeSet<_> = first_cells.flat_map(|cell| names(cell, '`')).collect();
    assert_eq!(documented, names_in_code(&checkout("src")));
}
