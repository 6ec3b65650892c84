//! Each part by itself, before a service whose latency is a function of the number in flight.

mod detect;
mod sample;
mod size;

use bytemuck::Zeroable;

use super::Parameters;
use super::sample::{EndpointSet, Samples};
use crate::control::{Ending, Label, Meter, Report, Stamp, Tick};
use crate::time::{MILLISECOND, Micros, SECOND};

const TICK: Micros = 10 * MILLISECOND;

/// The seconds that a request for an endpoint typically takes, with so many in flight.
type Law = fn(u32, f64) -> f64;

/// Sixteen workers of 100 ms.
const QUEUEING: Law = |_, in_flight| 0.1 * (in_flight / 16.0).max(1.0);

struct Rig {
    p: Parameters,
    now: Micros,
    rng: fastrand::Rng,
    meter: Meter,
    /// Each with the time of its answer.
    in_flight: Vec<(Stamp, Micros)>,
    endpoints: u32,
    samples: Box<Samples>,
    arrived: u32,
    is_calm: bool,
}

impl Rig {
    /// After ten seconds with eight in flight.
    fn after_calm(seed: u64, endpoints: u32) -> Self {
        let mut rig = Self {
            p: Parameters::default(),
            now: 1_000 * SECOND,
            rng: fastrand::Rng::with_seed(seed),
            meter: Meter::default(),
            in_flight: Vec::new(),
            endpoints,
            samples: Box::new(Samples::zeroed()),
            arrived: 0,
            is_calm: true,
        };
        for _ in 0..1_000 {
            rig.play(8.0, QUEUEING);
        }
        rig.is_calm = false;
        rig
    }

    /// Plays a tick in which the slots are kept full. After the calm, more arrive than can start.
    fn play(&mut self, limit: f64, law: Law) -> Report {
        self.now += TICK;
        let now = self.now;
        for (stamp, at) in self.in_flight.extract_if(.., |it| it.1 <= now) {
            self.meter.finish(stamp, at, Some(at), Ending::Served);
        }
        let free = (limit as usize).saturating_sub(self.in_flight.len());
        for _ in 0..free {
            let endpoint = self.rng.u32(1..=self.endpoints);
            let label = Label {
                endpoint,
                ..Label::default()
            };
            let mut stamp = self.meter.forward(self.rng.u32(..), label, false, 0);
            self.meter.start(&mut stamp, now);
            let seconds = law(endpoint, self.in_flight.len() as f64) * (self.rng.f64() - 0.5).exp();
            self.in_flight
                .push((stamp, now + (seconds * 1e6) as Micros));
        }
        self.arrived = if self.is_calm { free as u32 } else { 6 };
        let (report, is_calm) = (self.meter.report(now, 0), self.is_calm);
        let none = EndpointSet::default();
        self.samples
            .absorb(&self.p, &report, EndpointSet::ALL, none);
        self.with_tick(|samples, tick| samples.step(tick, is_calm, is_calm));
        report
    }

    fn with_tick<T>(&mut self, act: impl FnOnce(&mut Samples, &Tick) -> T) -> T {
        let tick = Tick {
            parameters: &self.p,
            now: self.now,
            wall: self.now,
            elapsed: TICK,
            arrived: self.arrived,
            forwarded: 0,
            has_lost: !self.is_calm,
            in_flight: self.in_flight.len() as u32,
            uncounted: 0,
            waiting: if self.is_calm { 0 } else { 100 },
            longest_wait: 0,
            proxy_delay: 0,
            is_binding: !self.is_calm,
        };
        act(&mut self.samples, &tick)
    }
}
