//! `admin`.

use serde::Deserialize;

use super::error::{At, PolicyError, Result, quote};
use super::lists::{each, require_unique};
use super::matching::{Matcher, WrittenMatch};
use super::scalars::OneLine;
use crate::policy::{Admin, Role, Token};
use crate::request::{Stance, path};

/// What a script gets when it hashes an unset variable.
const HASH_OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Admin")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenAdmin {
    /// Default: /.spillway.
    path: Option<String>,
    /// Only these requests reach the admin paths.
    r#match: Option<WrittenMatch>,
    tokens: Vec<WrittenToken>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Token")
)]
#[serde(deny_unknown_fields)]
struct WrittenToken {
    /// Shown in the audit trail.
    name: OneLine,
    /// Default: viewer.
    role: Option<Role>,
    /// The token's SHA-256 in hex, as `spillway token` prints it.
    sha256: String,
}

impl WrittenAdmin {
    pub(super) fn compile(self, matcher: &Matcher) -> Result<Admin> {
        let allowed = self
            .r#match
            .map(|allowed| matcher.compile(allowed, Stance::Grants));
        Ok(Admin {
            path: admin_path(self.path.as_deref().unwrap_or("/.spillway")).at("path")?,
            allowed: allowed.transpose().at("match")?,
            tokens: tokens(self.tokens).at("tokens")?,
        })
    }
}

fn admin_path(written: &str) -> Result<String> {
    let trimmed = written.trim_end_matches('/');
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    let lower = trimmed.to_ascii_lowercase();
    if lower.bytes().all(is_plain) && *path::normalise(lower.as_bytes()) == *lower.as_bytes() {
        return Ok(lower);
    }
    Err(PolicyError::found(
        quote(written),
        "a plain path below the root, such as /.spillway",
    ))
}

fn tokens(written: Vec<WrittenToken>) -> Result<Vec<Token>> {
    if written.is_empty() {
        return Err(PolicyError::found(
            "nothing",
            "at least one token; `spillway token` makes one",
        ));
    }
    require_unique(&mut written.iter().map(|token| token.name.0.as_str()))?;
    let mut seen = Vec::new();
    each(written, |token| {
        let sha256 = digest(token.sha256.trim()).at("sha256")?;
        if seen.contains(&sha256) {
            return Err(PolicyError::new("an earlier token has the same hash").at("sha256"));
        }
        seen.push(sha256);
        Ok(Token {
            name: token.name.0,
            role: token.role.unwrap_or(Role::Viewer),
            sha256,
        })
    })
}

/// The message does not repeat what it found, which may be the token itself.
fn digest(hex: &str) -> Result<[u8; 32]> {
    if hex.eq_ignore_ascii_case(HASH_OF_NOTHING) {
        return Err(PolicyError::new("this is the hash of an empty token"));
    }
    let mut digest = [0; 32];
    hex::decode_to_slice(hex, &mut digest).map_err(|_| {
        let found = format_args!("{} characters", hex.chars().count());
        PolicyError::found(
            found,
            "the token's SHA-256 as 64 hex digits; `spillway token` makes one",
        )
    })?;
    Ok(digest)
}
