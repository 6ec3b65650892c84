//! Drives a [`World`] in real time. Its clients and services speak HTTP, through real proxies.

mod body;
mod client;
mod hosts;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use http::Response;
use spillway_sim::statistics::quantile;
use spillway_sim::world::{Answer, Command, World};
use spillway_sim::{Marks, Outcome, RequestId};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use self::body::{End, SlowBody};
use self::client::{Client, Sending};
pub use self::hosts::Hosts;

/// Tells a host which of the world's requests it has got.
const ID_HEADER: &str = "x-drill-id";
/// The index of a request's load, by which a proxy routes it.
pub const LOAD_HEADER: &str = "x-drill-load";
/// Lateness beyond this is a visible part of the latencies that drills judge.
const TOLERATED_LATENESS_MS: f64 = 20.0;

type Responder = oneshot::Sender<Response<SlowBody>>;

/// What has reached a host or a client.
enum Report {
    Received {
        id: RequestId,
        replica: usize,
        marks: Marks,
        responder: Responder,
    },
    ReceivedBody(RequestId),
    /// The answer that follows is a host's, and not the proxy's own.
    Relayed(RequestId, Marks),
    Answered(RequestId, Answer),
    Closed {
        id: RequestId,
        is_whole: bool,
    },
    /// The client's connection failed before any response.
    Broken(RequestId),
}

#[derive(Clone)]
struct Reporter(mpsc::UnboundedSender<Report>);

impl Reporter {
    fn send(&self, report: Report) {
        // Nobody listens once the run is over.
        let _ = self.0.send(report);
    }
}

/// Both ends of a request that its client has open.
struct Exchange {
    _sending: Sending,
    request_end: Option<End>,
    responder: Option<Responder>,
    response_end: Option<End>,
}

pub struct Played {
    pub outcome: Outcome,
    /// A phrase for each way in which the machine may have bent the figures.
    pub disturbances: Vec<String>,
}

struct Driver<'a> {
    world: World<'a>,
    client: Client,
    has_real_hosts: bool,
    exchanges: HashMap<RequestId, Exchange>,
    /// How far behind its schedule each request was sent.
    lateness_ms: Vec<f64>,
    broken: usize,
}

/// Plays the world from now to its end. There is an address for each of its proxies, and they
/// route to `hosts`.
pub async fn play(
    world: World<'_>,
    proxies: &[SocketAddr],
    hosts: &mut Hosts,
) -> anyhow::Result<Played> {
    let mut driver = Driver {
        world,
        client: Client::new(proxies, hosts.reporter.clone()),
        has_real_hosts: hosts.are_real,
        exchanges: HashMap::new(),
        lateness_ms: Vec::new(),
        broken: 0,
    };
    let start = Instant::now();
    while let Some(due) = driver.world.next_due().filter(|_| !driver.world.is_over()) {
        let due = start + Duration::from_micros(due);
        // A timer would round what is due already up to the next millisecond.
        let report = if due <= Instant::now() {
            tokio::task::yield_now().await;
            hosts.reports.try_recv().ok()
        } else {
            timeout_at(due, hosts.reports.recv()).await.ok().flatten()
        };
        let now = u64::try_from(start.elapsed().as_micros())?;
        // First, so that a reply that comes after its deadline is late.
        driver.world.advance(now);
        let others = std::iter::from_fn(|| hosts.reports.try_recv().ok());
        report
            .into_iter()
            .chain(others)
            .for_each(|it| driver.take(it));
        while let Some(command) = driver.world.next_command() {
            driver.obey(command, now)?;
        }
    }
    Ok(Played {
        disturbances: driver.disturbances(),
        outcome: driver.world.outcome(),
    })
}

impl Driver<'_> {
    fn take(&mut self, report: Report) {
        match report {
            Report::Received {
                id,
                replica,
                marks,
                responder,
            } => {
                if let Some(exchange) = self.exchanges.get_mut(&id) {
                    exchange.responder = Some(responder);
                    self.world.received(id, replica, marks);
                }
            }
            Report::ReceivedBody(id) => self.world.received_body(id),
            // Only now does the world learn that a real host got the request. Its model of the host
            // counts the work, and has nobody to respond to.
            Report::Relayed(id, marks) if self.has_real_hosts => self.world.received(id, 0, marks),
            Report::Relayed(..) => {}
            Report::Answered(id, answer) => self.world.answered(id, answer),
            Report::Closed { id, is_whole } => {
                self.exchanges.remove(&id);
                self.world.closed(id, is_whole);
            }
            Report::Broken(id) => {
                self.broken += usize::from(self.exchanges.remove(&id).is_some());
                self.world.closed(id, false);
            }
        }
    }

    fn obey(&mut self, command: Command, now: u64) -> anyhow::Result<()> {
        match command {
            Command::Send(call) => {
                self.lateness_ms.push((now - call.at) as f64 / 1e3);
                let (body, request_end) = SlowBody::new(call.has_body);
                let _sending = self.client.send(&call, &self.world.head(&call), body)?;
                let exchange = Exchange {
                    _sending,
                    request_end,
                    responder: None,
                    response_end: None,
                };
                self.exchanges.insert(call.id, exchange);
            }
            Command::EndRequest(id) => self.end(id, |exchange| exchange.request_end.take()),
            Command::GiveUp(id) => drop(self.exchanges.remove(&id)),
            Command::Respond { id, status, ends } => {
                if let Some(exchange) = self.exchanges.get_mut(&id)
                    && let Some(responder) = exchange.responder.take()
                {
                    let (body, end) = SlowBody::new(!ends);
                    exchange.response_end = end;
                    // Envoy may have reset the request.
                    let _ = responder.send(Response::builder().status(status).body(body)?);
                }
            }
            Command::EndResponse(id) => self.end(id, |exchange| exchange.response_end.take()),
        }
        Ok(())
    }

    fn end(&mut self, id: RequestId, which: fn(&mut Exchange) -> Option<End>) {
        if let Some(end) = self.exchanges.get_mut(&id).and_then(which) {
            end.now();
        }
    }

    fn disturbances(&self) -> Vec<String> {
        let [p99, worst] =
            [0.99, 1.0].map(|share| quantile(self.lateness_ms.iter().copied(), share));
        let late = (p99 > TOLERATED_LATENESS_MS).then(|| {
            format!("the generator ran late, by {p99:.0} ms at p99 and {worst:.0} ms at most")
        });
        let broken = (self.broken > 0).then(|| format!("{} connections failed", self.broken));
        late.into_iter().chain(broken).collect()
    }
}
