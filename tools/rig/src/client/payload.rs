//! A request body that shows how far its upload has got.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

const CHUNK_BYTES: usize = 16 * 1024;

#[derive(Clone, Default)]
pub(super) struct Payload {
    pub rest: Bytes,
    /// Bytes that are announced and never sent.
    pub withheld: usize,
    pub sent: Arc<AtomicUsize>,
}

impl Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match self.rest.len().min(CHUNK_BYTES) {
            0 if self.withheld > 0 => Poll::Pending,
            0 => Poll::Ready(None),
            size => {
                self.sent.fetch_add(size, Ordering::Relaxed);
                Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(size)))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.withheld == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.rest.len() + self.withheld) as u64)
    }
}
