//! Open-loop load: Poisson arrivals that never wait for a reply.
//!
//! Deadlines and latencies count from when a request was due, so a stall anywhere, the generator
//! included, shows in the figures and does not thin the load.

mod client;
mod record;

use std::net::SocketAddr;
use std::ops::Range;

use fastrand::Rng;
use tokio::task::JoinSet;

use self::client::Client;
pub use self::client::{Pool, Retries, get, pool};
pub use self::record::{Answer, Attempt, Record};
use crate::statistics::exponential;
use crate::time::{Clock, Rate, Seconds};

/// To each proxy, so that all its workers get a share.
const CONNECTIONS: usize = 8;

/// One stream of like requests.
#[derive(Clone, Debug)]
pub struct Traffic {
    pub path: String,
    /// Sent as `x-request-class`.
    pub class: &'static str,
    /// Each request draws one of these, and sends it as `x-caller`.
    pub callers: Range<u32>,
    /// Requests per second.
    pub rate: Rate,
    /// Whether these are the requests that an overload should not touch.
    pub protected: bool,
}

#[derive(Clone, Debug)]
pub struct Load {
    pub traffic: Vec<Traffic>,
    pub duration: Seconds,
    /// How long a client waits for each attempt.
    pub deadline: Seconds,
    pub retries: Retries,
}

struct Arrival {
    due: Seconds,
    traffic: usize,
}

impl Load {
    /// Sends each request to one of `proxies`, at random, and tells `watch` of each that has ended.
    /// The same seed gives the same requests at the same times.
    pub async fn send(
        &self,
        proxies: &[SocketAddr],
        clock: Clock,
        seed: u64,
        mut watch: impl FnMut(&Record),
    ) -> Vec<Record> {
        let mut rng = Rng::with_seed(seed);
        let clients: [_; CONNECTIONS] =
            std::array::from_fn(|_| Client::new(clock, self.deadline, self.retries));
        let mut pending = JoinSet::new();
        let mut records = Vec::new();
        for Arrival { due, traffic } in self.arrivals(&mut rng) {
            let Traffic { path, class, .. } = &self.traffic[traffic];
            let caller = rng.u32(self.traffic[traffic].callers.clone());
            let request = get(proxies[rng.usize(..proxies.len())], path, class, caller);
            let client = clients[rng.usize(..CONNECTIONS)].clone();
            clock.sleep_until(due).await;
            pending.spawn(async move {
                let attempts = client.call(request, due).await;
                Record {
                    traffic,
                    due,
                    attempts,
                }
            });
            while let Some(ended) = pending.try_join_next() {
                let record = ended.expect("a client does not panic");
                watch(&record);
                records.push(record);
            }
        }
        records.extend(pending.join_all().await.into_iter().inspect(watch));
        records
    }

    fn arrivals(&self, rng: &mut Rng) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        for (traffic, Traffic { rate, .. }) in self.traffic.iter().enumerate() {
            let times = std::iter::successors(Some(0.0), |&last| {
                Some(rate.reaches(last, exponential(rng)))
            });
            let times = times.skip(1).take_while(|&due| due < self.duration);
            arrivals.extend(times.map(|due| Arrival { due, traffic }));
        }
        arrivals.sort_by(|a, b| a.due.total_cmp(&b.due));
        arrivals
    }
}

#[cfg(test)]
mod tests;
