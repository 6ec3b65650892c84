//! The body of an admin write.
//!
//! Envoy shows a filter no body while the headers are paused, and headers that go on reach the
//! router. So the request stays paused until Envoy holds as much as it declared. Then it is resumed,
//! without its token, and answered from the body's callback, which follows at once and cancels the
//! routing.

use proxy_wasm::hostcalls;
use proxy_wasm::types::BufferType;

use super::abi;
use crate::RequestId;
use crate::admin::{MAX_BODY_BYTES, PendingWrite, Problem};

/// Envoy runs resumes recursively once the tick returns, so only a few go in each.
const RESUMES_PER_TICK: usize = 8;

struct Upload {
    id: RequestId,
    pending: PendingWrite,
    /// The request's total size once the declared body is in. `None` after it has been resumed.
    resume_at: Option<u64>,
}

/// The writes whose bodies have not been read yet. Only an operator's token can start one.
#[derive(Default)]
pub struct Uploads(Vec<Upload>);

impl Uploads {
    /// Call in the callback of the request's headers.
    pub fn begin(&mut self, id: RequestId, pending: PendingWrite) {
        // `size` is the Content-Length, or else the bytes of the body so far, which are none.
        let resume_at = Some(size("total_size").saturating_add(size("size")));
        self.0.push(Upload {
            id,
            pending,
            resume_at,
        });
    }

    pub fn contains(&self, id: RequestId) -> bool {
        self.0.iter().any(|upload| upload.id == id)
    }

    pub fn end(&mut self, id: RequestId) -> Option<PendingWrite> {
        let position = self.0.iter().position(|upload| upload.id == id)?;
        Some(self.0.remove(position).pending)
    }

    /// Call last in a tick, since it changes the current context.
    pub fn resume_arrived(&mut self) {
        let has_arrived = |upload: &&mut Upload| {
            upload.resume_at.is_some_and(|whole| {
                hostcalls::set_effective_context(upload.id).is_ok() && size("total_size") >= whole
            })
        };
        for upload in self.0.iter_mut().filter(has_arrived).take(RESUMES_PER_TICK) {
            upload.resume_at = None;
            let _ = hostcalls::resume_http_request();
        }
    }
}

/// In the body's callback. It reads one byte past the limit, so that a longer body is refused.
pub fn read_body() -> Vec<u8> {
    let body = hostcalls::get_buffer(BufferType::HttpRequestBody, 0, MAX_BODY_BYTES + 1);
    body.ok().flatten().unwrap_or_default()
}

/// For a write that Envoy or the service answered between its headers and its body.
pub fn lost_body() -> Problem {
    let detail = "the call was answered before Envoy showed the filter its body, as when there is \
                  no route or no healthy host. Send the fields in the query, with no body: \
                  ?state=killed&reason=TEXT";
    Problem::new(503, detail)
}

fn size(property: &str) -> u64 {
    let bytes = abi::property(&format!("request\0{property}")).unwrap_or_default();
    bytes.try_into().map_or(0, u64::from_le_bytes)
}
