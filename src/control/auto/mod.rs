//! The `auto` limit.

mod round;

use bytemuck::{Contiguous, Pod, Zeroable};

use super::{Bounds, Ending, Sample, Tick};
use crate::time::{Micros, SECOND, as_seconds};
use round::{Reading, Round};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
enum Phase {
    Cold,
    Calm,
    Onset,
    Climb,
    Descend,
    Hold,
    Dip,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Auto {
    phase: u32,
    /// Like moves in a row.
    streak: u32,
    at_capacity: u64,
    limit: f64,
    round: Round,
    last: Reading,
    baseline: f64,
    baseline_samples: f64,
    usual: f64,
    usual_mean: f64,
    expected: f64,
    depth: f64,
    held_limit: f64,
    dip_ends: Micros,
    period: u64,
}

const THETA: f64 = 0.75;

impl Auto {
    pub fn absorb(&mut self, sample: &Sample) {
        let is_impatient = sample.ending == Ending::Abandoned
            && as_seconds(sample.held) < (2.0 * self.baseline.exp()).min(0.4);
        if !is_impatient {
            self.round.absorb(sample);
        }
    }

    pub fn is_at_capacity(&self) -> bool {
        self.at_capacity != 0
    }

    fn phase(&self) -> Phase {
        Phase::from_integer(self.phase).unwrap_or(Phase::Cold)
    }

    pub fn step(&mut self, bounds: Bounds, tick: &Tick) -> u32 {
        self.round.pass(tick);
        self.expect(tick);
        let reading = self.round.reading(self.limit.ceil());
        if self.round.is_futile()
            || self.round.silent_seconds() > (30.0 * self.baseline.exp()).max(3.0)
        {
            let level = reading.map_or(tick.in_flight.into(), |r| r.level.exp());
            self.at_capacity = 1;
            self.last.level = f64::MAX;
            self.last.latency = self.baseline;
            self.streak = 0;
            self.enter(Phase::Climb, level.min(self.limit) / 2.0, tick);
        } else {
            match (self.phase(), reading) {
                (Phase::Cold, _) => self.cold(reading),
                (Phase::Calm, _) => self.calm(reading, tick),
                (Phase::Onset | Phase::Climb, _) => self.climb(reading, bounds, tick),
                (Phase::Descend, Some(reading)) => self.descend(reading, tick),
                (Phase::Hold, Some(reading)) => self.hold(reading, tick),
                (Phase::Dip, _) => self.dip(reading, tick),
                _ => {}
            }
        }
        self.limit = bounds.confine(self.limit);
        self.limit.ceil() as u32
    }

    fn enter(&mut self, phase: Phase, limit: f64, tick: &Tick) {
        self.phase = phase.into_integer();
        self.limit = limit;
        self.round = Round::after_change(tick.now);
    }

    fn expect(&mut self, tick: &Tick) {
        let lives = (as_seconds(tick.elapsed) / self.usual_mean.max(1e-6)).max(1e-9);
        let kept = (-lives).exp();
        self.expected = self.expected * kept + f64::from(tick.arrived) * (1.0 - kept) / lives;
    }

    fn headroom(&self) -> f64 {
        let usual = self.usual * (2.5 + (0.02 / self.usual_mean.max(1e-3)));
        usual.max(1.4 * self.expected) + 6.0
    }

    fn cold(&mut self, reading: Option<Reading>) {
        self.limit = f64::MAX;
        if let Some(reading) = reading.filter(|r| r.samples >= 12.0) {
            self.baseline = reading.latency;
            self.baseline_samples = reading.samples;
            self.expected = reading.demand * reading.mean;
            self.relax(reading);
        }
    }

    fn relax(&mut self, reading: Reading) {
        self.usual = reading.level.exp();
        self.usual_mean = reading.mean;
        self.last = reading;
        self.at_capacity = 0;
        self.phase = Phase::Calm.into_integer();
        self.limit = self.headroom();
        self.round.again();
    }

    fn calm(&mut self, reading: Option<Reading>, tick: &Tick) {
        if let Some(reading) = reading.filter(|r| r.samples >= 16.0 && r.seconds >= 0.25) {
            let excess = reading.latency - self.baseline;
            if excess < 0.3 + 2.0 * reading.error() {
                let error = reading.error();
                if excess < -0.2 - 3.0 * error {
                    self.baseline_samples = 0.0;
                    self.usual_mean = reading.mean;
                }
                self.baseline_samples =
                    (self.baseline_samples + reading.samples).min(50.0 * reading.samples);
                let weight = reading.samples / self.baseline_samples;
                self.baseline += weight * excess.min(2.0 * error);
                self.usual += 0.3 * (reading.level.exp() - self.usual);
                self.usual_mean += weight.max(0.1) * (reading.mean - self.usual_mean);
                self.last = reading;
            }
            self.round.again();
        }
        let was = self.limit;
        self.limit = self.headroom();
        if tick.is_binding && self.limit <= was + 1.0 {
            self.streak = 0;
            self.enter(Phase::Onset, was, tick);
        }
    }

    fn climb(&mut self, reading: Option<Reading>, bounds: Bounds, tick: &Tick) {
        if self.phase() == Phase::Onset {
            self.limit = self.limit.max(self.headroom());
        }
        let Some(reading) = reading else { return };
        let widened = (reading.level - self.last.level).max(0.0);
        let threshold = (self.baseline + 0.25).max(self.last.latency + 0.4 * widened);
        if !reading.decides(threshold) {
            return;
        }
        let level = reading
            .level
            .exp()
            .max(self.limit.min(reading.level.exp() * 2.0));
        let last = std::mem::replace(&mut self.last, reading);
        if reading.latency <= threshold {
            if self.phase() == Phase::Climb {
                self.baseline = self.baseline.max(last.latency.min(reading.latency));
            }
            self.at_capacity = 0;
            if reading.binding < 0.2 && !tick.is_binding {
                return self.relax(reading);
            }
            self.at_capacity = (self.limit >= f64::from(bounds.max)).into();
            let wanted = 1.4 * reading.demand * reading.mean;
            self.enter(Phase::Climb, wanted.min(4.0 * level).max(2.0 * level), tick);
        } else if reading.binding < 0.2 && !tick.is_binding && self.phase() == Phase::Onset {
            self.last = last;
            self.phase = Phase::Calm.into_integer();
            self.round.again();
        } else if self.phase() == Phase::Onset
            && reading.throughput() < 0.7 * last.throughput().min(reading.demand)
        {
            self.enter(Phase::Climb, 1.7 * level, tick);
        } else {
            self.streak = 0;
            self.cut(reading, tick);
        }
    }

    fn cut(&mut self, reading: Reading, tick: &Tick) {
        let excess = reading.latency - self.baseline;
        let factor = (0.35 - excess).exp().clamp(0.4, 0.65);
        self.last = reading;
        self.enter(Phase::Descend, (reading.level.exp() * factor).round(), tick);
    }

    fn descend(&mut self, reading: Reading, tick: &Tick) {
        let cut = (self.last.level - reading.level).max(0.0);
        let threshold = self.last.latency - 0.5 * cut;
        if !reading.decides(threshold) {
            return;
        }
        let fall = self.last.latency - reading.latency;
        let excess = reading.latency - self.baseline;
        self.depth = self.depth_for(&reading);
        let tolerance = THETA * self.depth;
        let has_fallen = reading.latency < threshold && cut > 0.0;
        if has_fallen && (excess > tolerance + 0.15 || excess < -0.1 - 2.0 * reading.error()) {
            self.streak += 1;
            if excess < 0.0 {
                self.baseline = reading.latency - 0.75;
            }
            return self.cut(reading, tick);
        }
        let mut knee = reading.level - excess.max(0.0);
        if !has_fallen {
            self.baseline = reading.latency;
            knee = reading.level.max(self.last.level - fall.max(0.0));
            if self.streak == 0 && fall < 0.2 * cut && cut > 0.0 {
                let limit = self.last.level.exp() * 2.0;
                self.last = reading;
                self.at_capacity = 0;
                return self.enter(Phase::Climb, limit, tick);
            }
        }
        self.last = reading;
        self.streak = 0;
        self.period = 0;
        self.enter(Phase::Hold, (knee + tolerance).exp(), tick);
    }

    fn slot(&self) -> Micros {
        let needed = 4.0 * self.last.latency.exp();
        let mut slot = SECOND;
        while as_seconds(slot) < needed && slot < 1000 * SECOND {
            slot *= 2;
        }
        slot
    }

    fn depth_for(&self, reading: &Reading) -> f64 {
        let samples = reading.throughput() * as_seconds(self.slot()) * 0.7;
        (0.12 + 4.0 * reading.spread / samples.sqrt())
            .max(1.5 / reading.level.exp())
            .min(0.7)
    }

    fn hold(&mut self, reading: Reading, tick: &Tick) {
        let slot = self.slot();
        let is_dip_time = (tick.wall / slot).is_multiple_of(8)
            && tick.wall % slot < slot / 8
            && reading.seconds > as_seconds(slot) / 4.0;
        let tolerance = THETA * self.depth;
        let excess = reading.latency - self.baseline;
        let doubt = 2.5 * reading.error();
        let is_off = (excess - tolerance).abs() > tolerance / 2.0 + doubt
            && reading.samples >= 16.0
            && reading.seconds >= 0.2;
        let is_first = self.period == 0 && reading.decides(self.baseline) && reading.seconds >= 0.2;
        let is_long = reading.seconds >= 2.0 * as_seconds(slot) && reading.samples >= 16.0;
        if !(is_dip_time || is_off || is_first || is_long) {
            return;
        }
        self.period = 1;
        if reading.binding < 0.2 && !tick.is_binding {
            if excess < tolerance + doubt {
                return self.relax(reading);
            }
        }
        self.last = reading;
        if excess > tolerance + 0.35 + doubt || excess < -0.15 - doubt {
            self.streak = 0;
            if excess < 0.0 {
                self.baseline = reading.latency - 0.75;
            }
            return self.enter(Phase::Descend, (reading.level.exp() * 0.65).round(), tick);
        }
        let has_room = excess < 0.3 * tolerance;
        self.streak = if has_room { self.streak + 1 } else { 0 };
        if !has_room {
            self.at_capacity = 1;
        }
        if self.streak >= 3 {
            return self.enter(Phase::Climb, 2.0 * self.limit, tick);
        }
        let trust = tolerance.powi(2) / (tolerance.powi(2) + 4.0 * reading.error().powi(2));
        let gain = if has_room {
            f64::from(self.streak) * 0.75
        } else {
            0.5
        };
        let limit = self.limit * (gain * trust * (tolerance - excess)).exp();
        if is_dip_time && reading.binding > 0.5 && !has_room {
            self.depth = self.depth_for(&reading);
            self.held_limit = limit;
            self.dip_ends = tick.now + slot - tick.wall % slot;
            self.enter(Phase::Dip, limit * (-self.depth).exp(), tick);
        } else {
            self.limit = limit;
            self.round.again();
            if is_off {
                self.round = Round::after_change(tick.now);
            }
        }
    }

    fn dip(&mut self, reading: Option<Reading>, tick: &Tick) {
        if tick.now < self.dip_ends {
            return;
        }
        if let Some(reading) = reading {
            let excess = reading.latency - self.baseline;
            if excess < -0.1 * self.depth - 2.5 * reading.error()
                && self.last.latency - reading.latency > 0.9 * self.depth
            {
                self.baseline = reading.latency - 0.75;
                self.streak = 1;
                return self.cut(reading, tick);
            }
            self.baseline += 0.5 * excess;
        }
        self.enter(Phase::Hold, self.held_limit, tick);
    }
}
