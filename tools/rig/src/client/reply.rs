//! What comes back from a call.

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::Connection;

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Reply {
    /// The first header of this name, or else the first such trailer.
    pub fn header(&self, name: &str) -> Option<&str> {
        let value = self.headers.get(name).or(self.trailers.get(name))?;
        value.to_str().ok()
    }

    pub fn grpc_status(&self) -> Option<u32> {
        self.header("grpc-status")?.parse().ok()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A response or a WebSocket that has begun. Dropping it hangs up.
pub struct Stream {
    pub status: u16,
    pub response: Response<Incoming>,
    pub(super) connection: Connection,
}

impl Stream {
    pub(super) fn new(response: Response<Incoming>, connection: Connection) -> Self {
        Self {
            status: response.status().as_u16(),
            response,
            connection,
        }
    }

    /// Reads the response to its end.
    pub async fn try_finish(self) -> anyhow::Result<Reply> {
        let (head, body) = self.response.into_parts();
        let body = body.collect().await?;
        Ok(Reply {
            status: self.status,
            headers: head.headers,
            trailers: body.trailers().cloned().unwrap_or_default(),
            body: body.to_bytes(),
        })
    }
}
