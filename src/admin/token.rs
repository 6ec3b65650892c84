//! Who is calling. The policy holds only the tokens' hashes.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::reply::Problem;
use crate::policy::{Admin, Token};
use crate::request::Request;

/// Anything longer is not hashed, so a service's own JWTs cost nothing.
const MAX_TOKEN_BYTES: usize = 256;

const TOKEN_HEADER: &str = "x-spillway-token";
const AUTHORIZATION: &str = "authorization";

pub(super) fn authenticate<'a>(admin: &'a Admin, request: &Request) -> Result<&'a Token, Problem> {
    let own = request.header_values(TOKEN_HEADER);
    let mut offered = own.chain(bearer_tokens(request)).peekable();
    if offered.peek().is_none() {
        let detail = "send a token, as Authorization: Bearer TOKEN or in X-Spillway-Token";
        return Err(Problem::unauthorized(detail));
    }
    offered
        .find_map(|secret| owner_of(admin, secret))
        .ok_or_else(|| Problem::unauthorized("the policy does not list this token"))
}

/// The headers to drop from a request that goes on to the service. A mistyped admin path is all
/// that it takes to send a token there.
pub fn credential_headers(admin: &Admin, request: &Request) -> impl Iterator<Item = &'static str> {
    let own = request.header(TOKEN_HEADER).map(|_| TOKEN_HEADER);
    let is_ours = request.header(AUTHORIZATION).is_some()
        && bearer_tokens(request).any(|secret| owner_of(admin, secret).is_some());
    own.into_iter().chain(is_ours.then_some(AUTHORIZATION))
}

/// The last word of each credential. Envoy joins repeated headers with commas.
fn bearer_tokens<'a>(request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
    let values = request.header_values(AUTHORIZATION);
    let credentials = values.flat_map(|value| value.split(|byte| *byte == b','));
    credentials.filter_map(|it| it.trim_ascii().rsplit(u8::is_ascii_whitespace).next())
}

fn owner_of<'a>(admin: &'a Admin, secret: &[u8]) -> Option<&'a Token> {
    let secret = secret.trim_ascii();
    if secret.is_empty() || secret.len() > MAX_TOKEN_BYTES {
        return None;
    }
    let hash = Sha256::digest(secret);
    // Every token is compared, so the time taken says nothing about which one matched.
    admin.tokens.iter().fold(None, |found, token| {
        let matches = bool::from(token.sha256.ct_eq(&hash));
        found.or(matches.then_some(token))
    })
}
