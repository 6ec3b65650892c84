//! The endpoint that a request is for: its method, and its path without the ids.

use std::hash::Hasher;

use percent_encoding::{CONTROLS, percent_encode};

use super::{Request, hash_part};
use crate::store::Secret;

/// Later segments and bytes rarely tell endpoints apart, and would cost time on every request.
const MOST_SEGMENTS: usize = 8;
const MOST_BYTES: usize = 256;
/// A longer segment is a token or a slug.
const LONGEST_NAME: usize = 32;

impl Request<'_> {
    /// A hash, since a path can hold a secret.
    pub fn endpoint(&self, secret: Secret) -> u32 {
        let mut hasher = secret.hasher();
        hash_part(self.method(), &mut hasher);
        for segment in self.endpoint_segments() {
            hasher.write_u8(b'/');
            hasher.write(segment.unwrap_or_default());
        }
        hasher.finish() as u32
    }

    /// As in `GET /users/*/orders`, in printable ASCII. It is for the admin API alone.
    pub fn endpoint_name(&self) -> String {
        let mut name = format!("{} ", percent_encode(self.method(), CONTROLS));
        for segment in self.endpoint_segments() {
            name.push('/');
            name.extend(percent_encode(segment.unwrap_or(b"*"), CONTROLS));
        }
        if name.ends_with(' ') {
            name.push('/');
        }
        name
    }

    /// `None` stands for an id.
    fn endpoint_segments(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let path = self.raw_path();
        let path = path.get(..MOST_BYTES).unwrap_or(path);
        // A gRPC method has no ids, and often a version in its name.
        let is_grpc = self.is_grpc();
        let segments = path.split(|&byte| byte == b'/').filter(|it| !it.is_empty());
        let segments = segments.take(MOST_SEGMENTS);
        segments.map(move |segment| (is_grpc || !is_id(segment)).then_some(segment))
    }
}

fn is_id(segment: &[u8]) -> bool {
    let is_version = matches!(segment, [b'v', _] | [b'v', _, _]);
    segment.len() > LONGEST_NAME || (!is_version && segment.iter().any(u8::is_ascii_digit))
}
