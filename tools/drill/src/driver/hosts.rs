//! A server for each replica. It reports what arrives, and responds when the world says.

use std::io;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use spillway_sim::{Marks, Scenario};
use tokio::sync::{mpsc, oneshot};

use super::body::SlowBody;
use super::{ID_HEADER, Report, Reporter};
use crate::net::{Port, Server};

pub struct Hosts {
    /// On loopback, by service and replica.
    pub ports: Vec<Vec<u16>>,
    /// They are programs of their own, which report nothing.
    pub(super) are_real: bool,
    pub(super) reporter: Reporter,
    pub(super) reports: mpsc::UnboundedReceiver<Report>,
    _servers: Vec<Server>,
}

impl Hosts {
    /// For a drill that starts its own.
    pub fn real() -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        Self {
            ports: Vec::new(),
            are_real: true,
            reporter: Reporter(sender),
            reports,
            _servers: Vec::new(),
        }
    }

    pub fn start(scenario: &Scenario) -> io::Result<Self> {
        let none = Self::real();
        let (mut ports, mut servers) = (Vec::new(), Vec::new());
        for service in &scenario.services {
            let of_service: &mut Vec<u16> = ports.push_mut(Vec::new());
            for replica in 0..service.replicas {
                let (port, reporter) = (Port::bind()?, none.reporter.clone());
                of_service.push(port.address.port());
                servers.push(
                    port.serve_with(move |request| handle(request, replica, reporter.clone())),
                );
            }
        }
        Ok(Self {
            ports,
            are_real: false,
            _servers: servers,
            ..none
        })
    }
}

async fn handle(
    request: Request<Incoming>,
    replica: usize,
    reporter: Reporter,
) -> Response<SlowBody> {
    let (head, body) = request.into_parts();
    let id = head
        .headers
        .get(ID_HEADER)
        .and_then(|id| id.to_str().ok()?.parse().ok());
    let (responder, response) = oneshot::channel();
    if let Some(id) = id {
        let marks = Marks::of(|name| head.headers.contains_key(name));
        reporter.send(Report::Received {
            id,
            replica,
            marks,
            responder,
        });
        if !body.is_end_stream() {
            tokio::spawn(async move {
                if body.collect().await.is_ok() {
                    reporter.send(Report::ReceivedBody(id));
                }
            });
        }
    }
    match response.await {
        Ok(response) => response,
        // Its client has left, so Envoy is about to reset it.
        Err(_) => std::future::pending().await,
    }
}
