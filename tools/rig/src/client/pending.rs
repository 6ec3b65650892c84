//! Calls that are under way.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use tokio::task::JoinHandle;

use super::Reply;
use crate::{PATIENCE, eventually};

/// Await it for the [`Reply`]. Dropping it hangs up.
#[must_use = "dropping a call hangs up"]
pub struct Pending {
    pub(super) task: JoinHandle<anyhow::Result<Reply>>,
    pub(super) sent: Arc<AtomicUsize>,
}

impl Pending {
    /// How much of its body the connection has taken.
    pub fn bytes_sent(&self) -> usize {
        self.sent.load(Ordering::Relaxed)
    }

    pub fn is_answered(&self) -> bool {
        self.task.is_finished()
    }

    /// Closes the connection or, on a shared HTTP/2 connection, resets the stream.
    pub fn hang_up(self) {}

    pub async fn try_reply(mut self) -> anyhow::Result<Reply> {
        let reply = tokio::time::timeout(PATIENCE, &mut self.task).await;
        reply.context("no reply in time")??
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl IntoFuture for Pending {
    type Output = Reply;
    type IntoFuture = Pin<Box<dyn Future<Output = Reply> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_reply().await.expect("a reply") })
    }
}

/// Several calls at once, from [`Call::times`](super::Call::times) or collected from `Pending`s.
#[derive(Default)]
#[must_use = "dropping a batch hangs up"]
pub struct Batch(pub Vec<Pending>);

impl Batch {
    pub fn answered(&self) -> usize {
        self.0.iter().filter(|call| call.is_answered()).count()
    }

    /// Waits until at least this many have their reply.
    pub async fn wait_for_answers(&self, count: usize) {
        eventually(&format!("{count} replies"), async || {
            self.answered() >= count
        })
        .await;
    }

    pub fn hang_up(self) {}

    /// In the order of the calls.
    pub async fn replies(self) -> Vec<Reply> {
        let mut replies = Vec::new();
        for call in self.0 {
            replies.push(call.await);
        }
        replies
    }

    /// How many replies had each status, lowest status first: `[(200, 20), (429, 180)]`.
    pub async fn tally(self) -> Vec<(u16, usize)> {
        let mut counts = std::collections::BTreeMap::new();
        for reply in self.replies().await {
            *counts.entry(reply.status).or_default() += 1;
        }
        counts.into_iter().collect()
    }
}

impl FromIterator<Pending> for Batch {
    fn from_iter<Calls: IntoIterator<Item = Pending>>(calls: Calls) -> Self {
        Self(calls.into_iter().collect())
    }
}
