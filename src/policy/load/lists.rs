//! Checks and compiles the items of a list.

use hashbrown::HashSet;

use super::error::{PolicyError, Result, quote};

pub(super) fn each<W, T>(
    written: Vec<W>,
    mut compile: impl FnMut(W) -> Result<T>,
) -> Result<Vec<T>> {
    let mut compiled = Vec::with_capacity(written.len());
    for (position, item) in written.into_iter().enumerate() {
        compiled.push(compile(item).map_err(|error| error.at_item(position))?);
    }
    Ok(compiled)
}

/// State and stats are kept by name, so two items cannot share one, in any letter case.
pub(super) fn require_unique(names: &mut dyn Iterator<Item = &str>) -> Result<()> {
    let mut seen = HashSet::new();
    match names
        .enumerate()
        .find(|(_, name)| !seen.insert(name.to_ascii_lowercase()))
    {
        Some((position, name)) => {
            let problem = format_args!("{} is already the name of an earlier item", quote(name));
            Err(PolicyError::new(problem).at("name").at_item(position))
        }
        None => Ok(()),
    }
}
