//! Inbound and outbound traffic have buckets of their own, although Envoy gives both to one root
//! when their listeners have the same policy, as in an Istio sidecar.

use crate::request::Request;
use crate::time::{MILLISECOND, Micros};

/// Most listeners outside a mesh have no direction. Until one does, the host is asked only this often.
const ASK_AGAIN_AFTER: Micros = 100 * MILLISECOND;

#[derive(Default)]
pub struct DirectionProbe {
    has_seen_one: bool,
    ask_at: Micros,
}

impl DirectionProbe {
    pub fn is_outbound(&mut self, request: &Request, now: Micros) -> bool {
        if !self.has_seen_one && now < self.ask_at {
            return false;
        }
        let is_outbound = request.is_outbound();
        self.has_seen_one |= is_outbound.is_some();
        self.ask_at = now + ASK_AGAIN_AFTER;
        is_outbound == Some(true)
    }
}
