mod accepted;

/// Uses every section.
const EVERYTHING: &str = include_str!("everything.yaml");
