//! The dashboard: one page that holds no data and loads nothing.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use super::reply::reply;
use crate::reply::Reply;

const HTML: &str = include_str!("dashboard/index.html");
const STYLE: &str = include_str!("dashboard/style.css");
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("dashboard/dom.js"),
    include_str!("dashboard/plots.js"),
    include_str!("dashboard/breakdown.js"),
    include_str!("dashboard/pools.js"),
    include_str!("dashboard/switches.js"),
    include_str!("dashboard/lists.js"),
    include_str!("dashboard/main.js"),
);

pub(super) fn dashboard() -> Reply {
    // Anyone may ask for it, and hashing it costs more than serving several requests.
    static PAGE: LazyLock<Reply> = LazyLock::new(assemble);
    PAGE.clone()
}

fn assemble() -> Reply {
    let page = HTML
        .replacen("<style>", &format!("<style>{STYLE}"), 1)
        .replacen("<script>", &format!("<script>{SCRIPT}"), 1);
    // Hashes, since `'self'` would also trust whatever the service serves on this origin.
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; img-src data:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        source_hash(SCRIPT),
        source_hash(STYLE),
    );
    let mut reply = reply(200, "text/html; charset=utf-8", page.into_bytes());
    reply.headers.extend([
        ("content-security-policy", policy),
        ("cross-origin-opener-policy", "same-origin".to_owned()),
        ("referrer-policy", "no-referrer".to_owned()),
    ]);
    reply
}

/// A browser hashes the text after it has turned CRLF, as in a checkout on Windows, into LF.
fn source_hash(source: &str) -> String {
    let hash = Sha256::digest(source.replace("\r\n", "\n"));
    format!("sha256-{}", STANDARD.encode(hash))
}
