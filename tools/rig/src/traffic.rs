//! Background load, for faults to happen under.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::error::Elapsed;
use tokio::time::sleep;

use crate::{Call, Client, Protocol};

/// Traffic that nobody stops ends by itself.
const LONGEST_RUN: Duration = Duration::from_secs(3600);
const CLASSES: [&str; 4] = ["critical", "normal", "degraded", "background"];

#[derive(Clone, Copy, PartialEq)]
pub enum Manners {
    /// Every request runs to its end.
    Polite,
    /// Some clients leave at a random moment, and the service resets some requests.
    Rude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Status(u16),
    Left,
    Broken,
    Hung,
}

/// Clients that each make one request after another, over HTTP/1.1 and HTTP/2, with a random
/// class in `x-class` and one of a million callers in `x-caller`.
pub struct Traffic {
    clients: JoinSet<Vec<Outcome>>,
    stopping: Arc<AtomicBool>,
}

impl Traffic {
    pub fn start(client: &Client, clients: u64, manners: Manners) -> Self {
        let stopping = Arc::new(AtomicBool::new(false));
        let deadline = Instant::now() + LONGEST_RUN;
        let run = |seed| {
            let (client, stopping) = (client.clone(), stopping.clone());
            async move {
                let (mut rng, mut outcomes) = (Rng::with_seed(seed), Vec::new());
                while !stopping.load(Ordering::Relaxed) && Instant::now() < deadline {
                    outcomes.push(attempt(random_call(&client, &mut rng), manners, &mut rng).await);
                    sleep(moment(&mut rng)).await;
                }
                outcomes
            }
        };
        let clients = (0..clients).map(run).collect();
        Self { clients, stopping }
    }

    /// Waits for the requests that are under way, and counts how all requests ended.
    pub async fn stop(self) -> BTreeMap<Outcome, usize> {
        self.stopping.store(true, Ordering::Relaxed);
        let mut counts = BTreeMap::new();
        for outcome in self.clients.join_all().await.concat() {
            *counts.entry(outcome).or_default() += 1;
        }
        counts
    }
}

fn moment(rng: &mut Rng) -> Duration {
    Duration::from_millis(rng.u64(..80))
}

fn random_call(client: &Client, rng: &mut Rng) -> Call {
    let protocol = [Protocol::Http1, Protocol::Http2][rng.usize(..2)];
    client
        .post("/traffic", vec![b'x'; rng.usize(..2000)])
        .protocol(protocol)
        .header("x-class", CLASSES[rng.usize(..CLASSES.len())])
        .header("x-caller", rng.u32(..1_000_000).to_string())
        .work(moment(rng))
}

async fn attempt(call: Call, manners: Manners, rng: &mut Rng) -> Outcome {
    let call = match rng.u8(..10) {
        _ if manners == Manners::Polite => call,
        0 => return leave(call.hold(), rng).await,
        1 => return leave(call.hold_body(), rng).await,
        2 => return leave(call.unfinished(), rng).await,
        3 => call.reset(),
        4 => call.reply_status(500),
        _ => call,
    };
    match call.try_send().await {
        Ok(reply) => Outcome::Status(reply.status),
        Err(error) if error.is::<Elapsed>() => Outcome::Hung,
        Err(_) => Outcome::Broken,
    }
}

async fn leave(call: Call, rng: &mut Rng) -> Outcome {
    let pending = call.spawn();
    sleep(moment(rng)).await;
    pending.hang_up();
    Outcome::Left
}
