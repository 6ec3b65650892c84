//! The draws that all kinds of case share.

use fastrand::Rng;

use crate::random::log_uniform;
use crate::scenario::{Contention, Work};

/// Quantiles of the normal distribution, in standard deviations.
pub const P99: f64 = 2.3;
pub const P9999: f64 = 3.7;

pub fn work(rng: &mut Rng, mean_ms: f64) -> Work {
    let plain = |sigma| Work {
        sigma,
        ..Work::of(mean_ms)
    };
    match rng.u8(..4) {
        0 => plain(0.1),
        1 => plain(0.5),
        2 => plain(1.2),
        _ => Work {
            mean_ms: mean_ms / 4.0,
            sigma: 0.3,
            slow_share: 0.1,
            slow_ms: mean_ms * 7.75,
        },
    }
}

pub fn contention(rng: &mut Rng, workers: f64) -> Contention {
    match rng.u8(..4) {
        0 => Contention::Share {
            exponent: 1.0 + 0.4 * rng.f64(),
        },
        1 => Contention::Gradual {
            serial: rng.f64() / workers,
        },
        _ => Contention::Queue,
    }
}

pub fn max_running(rng: &mut Rng, workers: f64) -> Option<u32> {
    Some((workers * log_uniform(rng, 3.0, 8.0)) as u32)
}

/// Each proxy needs a slot or two, so a small service has few.
pub fn proxies(rng: &mut Rng, workers: usize) -> usize {
    if rng.bool() {
        1
    } else {
        rng.usize(1..=(workers / 2).clamp(1, 10))
    }
}

/// A deadline in mean latencies, long enough for work up to `deviations` above its median.
pub fn patience(rng: &mut Rng, work: &Work, deviations: f64) -> f64 {
    log_uniform(rng, 6.0, 25.0).max(2.0 * work.tail(deviations) / work.mean())
}

/// The highest load that a service bears. A small one needs more slack to absorb chance.
pub fn bearable_load(workers: u32) -> f64 {
    0.8 - 0.6 / f64::from(workers).sqrt()
}
