//! One spelling for the many that lead a service to the same handler.

use std::borrow::Cow;
use std::ops::Deref;

use percent_encoding::percent_decode;
use smallvec::SmallVec;

/// A normalised path. gRPC's have capitals, so respelling is usual and should not allocate.
#[derive(Debug)]
pub enum Normal<'a> {
    AsGiven(&'a [u8]),
    Respelled(SmallVec<[u8; 128]>),
}

impl Deref for Normal<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::AsGiven(path) => path,
            Self::Respelled(path) => path,
        }
    }
}

pub fn without_query(target: &[u8]) -> &[u8] {
    target
        .split(|byte| matches!(byte, b'?' | b'#'))
        .next()
        .unwrap_or_default()
}

/// Decodes the path, puts it in lower case, and drops dot segments and doubled or trailing slashes.
///
/// As some servers do, it also takes `\` for `/` and ignores a segment's `;parameters`.
pub fn normalise(raw: &[u8]) -> Normal<'_> {
    if is_normal(raw) {
        return Normal::AsGiven(raw);
    }
    let decoded = Cow::from(percent_decode(raw));
    let mut path = SmallVec::with_capacity(decoded.len() + 1);
    for segment in decoded.split(|byte| matches!(byte, b'/' | b'\\')) {
        match segment
            .split(|&byte| byte == b';')
            .next()
            .unwrap_or_default()
        {
            b"" | b"." => {}
            b".." => path.truncate(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)),
            name => {
                path.push(b'/');
                path.extend(name.iter().map(u8::to_ascii_lowercase));
            }
        }
    }
    if path.is_empty() {
        path.push(b'/');
    }
    Normal::Respelled(path)
}

fn is_normal(path: &[u8]) -> bool {
    let is_plain = |byte: &u8| !matches!(byte, b'%' | b'\\' | b';' | b'A'..=b'Z');
    let is_name = |segment: &[u8]| !matches!(segment, b"" | b"." | b"..");
    match path {
        b"/" => true,
        [b'/', rest @ ..] => {
            rest.iter().all(is_plain) && rest.split(|&byte| byte == b'/').all(is_name)
        }
        _ => false,
    }
}

/// Whether `path` is `prefix` or lies below it.
pub fn is_under(path: &[u8], prefix: &[u8]) -> bool {
    matches!(path.strip_prefix(prefix), Some([] | [b'/', ..]))
}

/// The prefixes of `path` that end at a segment boundary and have at most `longest` bytes.
/// The root is the empty prefix.
pub(super) fn prefixes(path: &[u8], longest: usize) -> impl Iterator<Item = &[u8]> {
    (0..=path.len().min(longest))
        .filter(|&end| end == 0 || matches!(path.get(end), None | Some(b'/')))
        .filter_map(|end| path.get(..end))
}
