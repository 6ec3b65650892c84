//! The body of an admin write.
//!
//! Envoy shows a filter no body while the headers are paused, and headers that go on reach the
//! router. So the request stays paused until Envoy holds all of it. Then it is resumed, without its
//! token, and answered from the body's callback, which follows at once and cancels the routing.

use proxy_wasm::hostcalls;
use proxy_wasm::types::BufferType;

use super::abi;
use crate::RequestId;
use crate::admin::{Intent, MAX_BODY_BYTES, Problem, check_size};

/// Envoy runs resumes recursively once the tick returns, so only a few go in each.
const RESUMES_PER_TICK: usize = 8;

struct Upload {
    id: RequestId,
    intent: Intent,
    is_resumed: bool,
}

/// The writes whose bodies have not been read yet. Only an operator's token can start one.
#[derive(Default)]
pub struct Uploads(Vec<Upload>);

impl Uploads {
    pub fn begin(&mut self, id: RequestId, intent: Intent) {
        self.0.push(Upload {
            id,
            intent,
            is_resumed: false,
        });
    }

    pub fn end(&mut self, id: RequestId) -> Option<Intent> {
        let position = self.0.iter().position(|upload| upload.id == id)?;
        Some(self.0.remove(position).intent)
    }

    /// Resumes the requests that have arrived whole, and returns one that has outgrown the limit.
    /// It leaves that one, or any other, as the current context.
    pub fn poll(&mut self) -> Option<(RequestId, Problem)> {
        let mut resumed = 0;
        for upload in self.0.iter_mut().filter(|upload| !upload.is_resumed) {
            if resumed == RESUMES_PER_TICK || hostcalls::set_effective_context(upload.id).is_err() {
                continue;
            }
            if let Err(problem) = check_size(size_so_far()) {
                return Some((upload.id, problem));
            }
            // Envoy knows a request's duration once it has its last byte.
            if abi::property(&["request", "duration"]).is_some() {
                upload.is_resumed = hostcalls::resume_http_request().is_ok();
                resumed += 1;
            }
        }
        None
    }
}

/// In the body's callback. It reads one byte past the limit, so that a longer body is refused.
pub fn read_body() -> Vec<u8> {
    let body = hostcalls::get_buffer(BufferType::HttpRequestBody, 0, MAX_BODY_BYTES + 1);
    body.ok().flatten().unwrap_or_default()
}

/// For a write that Envoy answered itself between its headers and its body.
pub fn lost_body() -> Problem {
    let detail = "Envoy could not route this call, and then shows the filter no body. Send the \
                  fields in the query, with no body: ?state=killed&reason=TEXT";
    Problem::new(503, detail)
}

fn size_so_far() -> u64 {
    let bytes = abi::property(&["request", "size"]).unwrap_or_default();
    bytes.try_into().map_or(0, u64::from_le_bytes)
}
