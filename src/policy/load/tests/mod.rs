mod accepted;
mod encodings;
mod fuzz;
mod refused;

/// Uses every section.
const EVERYTHING: &str = include_str!("everything.yaml");
