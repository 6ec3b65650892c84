//! The body of a request or a response, which ends when the world says.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame};
use tokio::sync::oneshot;

const CHUNK: Bytes = Bytes::from_static(&[b'.'; 256]);

/// Empty by default.
#[derive(Default)]
pub struct SlowBody {
    has_begun: bool,
    end: Option<oneshot::Receiver<()>>,
}

/// Ends its body when it is told to. If it is dropped instead, the body fails, which resets its stream.
pub struct End(oneshot::Sender<()>);

impl SlowBody {
    /// A slow one has a chunk at once, and another at its end. Any other is empty.
    pub fn new(is_slow: bool) -> (Self, Option<End>) {
        let (sender, end) = is_slow.then(oneshot::channel).unzip();
        (
            Self {
                has_begun: false,
                end,
            },
            sender.map(End),
        )
    }
}

impl End {
    pub fn now(self) {
        // The stream may have been reset.
        let _ = self.0.send(());
    }
}

impl Body for SlowBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        let Some(end) = &mut self.end else {
            return Poll::Ready(None);
        };
        if has_begun {
            let ending = ready!(Pin::new(end).poll(context));
            self.end = None;
            ending.map_err(io::Error::other)?;
        }
        Poll::Ready(Some(Ok(Frame::data(CHUNK))))
    }

    fn is_end_stream(&self) -> bool {
        self.end.is_none()
    }
}
