//! Who may use the admin paths.

use serde::Deserialize;

use crate::request::Match;

#[derive(Clone, Debug)]
pub struct Admin {
    /// Normalised, and never just `/`.
    pub path: String,
    pub allowed: Option<Match>,
    pub tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub sha256: [u8; 32],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
}
