//! What a response's status says of the service.

use crate::control::Ending;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A response's headers or trailers. Each read is a host call.
pub trait ResponseHead {
    fn header(&self, name: &str) -> Option<Vec<u8>>;
    fn names(&self) -> Vec<String>;

    /// As [`crate::reply::forbids_caching`]. False is always safe.
    fn forbids_caching(&self) -> bool {
        false
    }
}

/// Reading a status is a quarter of a request's dear host calls. So a worker that gets more than a
/// thousand responses a second from a pool reads one in eight of the excess, for as long as none
/// has failed lately. Only error ratios under about 0.1% can be undercounted that way.
#[derive(Default)]
pub struct StatusSampler {
    window_ends: Micros,
    responses: u32,
    alert_until: Micros,
}

impl StatusSampler {
    const WINDOW: Micros = 20 * MILLISECOND;
    const READ_PER_WINDOW: u32 = 20;
    const ONE_IN: u32 = 8;
    const ALERT: Micros = 10 * SECOND;

    /// While the pool `is_strained` every status is read, since a rush of quick 4xx would pass for room.
    pub fn ending(&mut self, head: &dyn ResponseHead, now: Micros, is_strained: bool) -> Ending {
        if now >= self.window_ends {
            (self.window_ends, self.responses) = (now + Self::WINDOW, 0);
        }
        self.responses += 1;
        let is_sampled =
            self.responses <= Self::READ_PER_WINDOW || self.responses.is_multiple_of(Self::ONE_IN);
        if !is_sampled && !is_strained && now >= self.alert_until {
            return Ending::Served;
        }
        let ending = http_ending(head);
        if !matches!(ending, Ending::Served | Ending::Rejected) {
            self.alert_until = now + Self::ALERT;
        }
        ending
    }
}

fn number(head: &dyn ResponseHead, name: &str) -> Option<u32> {
    str::from_utf8(&head.header(name)?).ok()?.parse().ok()
}

fn http_ending(head: &dyn ResponseHead) -> Ending {
    match number(head, ":status") {
        Some(429 | 503) => Ending::Overloaded,
        Some(504) => Ending::TimedOut,
        Some(400..500) => Ending::Rejected,
        Some(500..) => Ending::Failed,
        _ => Ending::Served,
    }
}

pub fn grpc_ending(head: &dyn ResponseHead) -> Option<Ending> {
    Some(match number(head, "grpc-status")? {
        0 => Ending::Served,
        // Deadline exceeded.
        4 => Ending::TimedOut,
        // Resource exhausted, unavailable.
        8 | 14 => Ending::Overloaded,
        // Unknown, internal, data loss.
        2 | 13 | 15 => Ending::Failed,
        _ => Ending::Rejected,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Status(&'static str);

    impl ResponseHead for Status {
        fn header(&self, _name: &str) -> Option<Vec<u8>> {
            Some(self.0.into())
        }

        fn names(&self) -> Vec<String> {
            vec![":status".to_owned()]
        }
    }

    #[test]
    fn under_strain_a_rush_of_rejections_does_not_pass_for_answers() {
        let mut sampler = StatusSampler::default();
        for _ in 0..100 {
            assert_eq!(
                sampler.ending(&Status("404"), SECOND, true),
                Ending::Rejected
            );
        }
    }

    #[test]
    fn once_a_failure_is_seen_every_one_is_counted() {
        let mut sampler = StatusSampler::default();
        let mut failures_in = |statuses: &[&'static str]| {
            let endings = statuses
                .iter()
                .map(|status| sampler.ending(&Status(status), SECOND, false));
            endings.filter(|ending| *ending == Ending::Failed).count()
        };
        assert_eq!(failures_in(&["200"; 500]), 0);
        assert!(failures_in(&["500"; 8]) >= 1);
        assert_eq!(failures_in(&["200", "500", "200"].repeat(100)), 100);
    }
}
