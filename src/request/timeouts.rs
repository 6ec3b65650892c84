//! The headers in which a client says how long it will wait.

use super::Request;
use super::headers::parse;
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND};

const GRPC: &str = "grpc-timeout";
/// A calling Envoy sets it from its route's timeout.
const ENVOY: &str = "x-envoy-expected-rq-timeout-ms";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    grpc: Option<Micros>,
    envoy: Option<Micros>,
}

impl Request<'_> {
    pub fn timeouts(&self) -> Timeouts {
        *self.rare().timeouts.get_or_init(|| Timeouts::of(self))
    }
}

impl Timeouts {
    pub fn of(request: &Request) -> Self {
        // To Envoy, 0 means none.
        let milliseconds = request
            .header(ENVOY)
            .and_then(parse::<u64>)
            .filter(|&it| it > 0);
        Self {
            grpc: request.header(GRPC).and_then(grpc_timeout),
            envoy: milliseconds.map(|it| it.saturating_mul(MILLISECOND)),
        }
    }

    pub fn shortest(self) -> Option<Micros> {
        self.grpc.into_iter().chain(self.envoy).min()
    }

    /// The same headers, less the time waited. Envoy counts none of a pause toward them.
    pub fn after(self, waited: Micros) -> impl Iterator<Item = (&'static str, String)> {
        let left = |timeout: Micros| (timeout.saturating_sub(waited) / MILLISECOND).max(1);
        // gRPC allows eight digits.
        let grpc = self.grpc.map(left).filter(|&it| it < 100_000_000);
        let grpc = grpc.map(|it| (GRPC, format!("{it}m")));
        grpc.into_iter()
            .chain(self.envoy.map(|it| (ENVOY, left(it).to_string())))
    }
}

fn grpc_timeout(value: &[u8]) -> Option<Micros> {
    let (unit, digits) = value.split_last()?;
    let count: u64 = parse(digits)?;
    Some(match unit {
        b'H' => count.saturating_mul(60 * MINUTE),
        b'M' => count.saturating_mul(MINUTE),
        b'S' => count.saturating_mul(SECOND),
        b'm' => count.saturating_mul(MILLISECOND),
        b'u' => count,
        b'n' => count.div_ceil(1_000),
        _ => return None,
    })
}
