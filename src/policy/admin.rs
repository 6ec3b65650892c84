//! Who may use the admin paths.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Viewer,
    Operator,
}
