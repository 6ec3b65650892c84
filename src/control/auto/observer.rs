//! In `observe` mode no experiment takes effect. What can be seen without one?
//!
//! A full service answers at a steady rate while more arrive, and none of its answers is quick. That
//! rate is its capacity. As an enforcing pool would, it reports nothing until waiting stops ending well.

use bytemuck::{Pod, Zeroable};

use super::IDLE_AFTER;
use super::sample::{Endpoint, EndpointSet, Samples};
use crate::control::{Ending, Measurement, Parameters, Reason, Report, Tick};
use crate::time::as_seconds;

/// The weight of a window in the rates of arrivals.
const WINDOW_WEIGHT: f64 = 0.5;
/// The share of the highest throughput that outlasts a window with answers.
const THROUGHPUT_KEPT: f64 = 0.95;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Observer {
    window: Window,
    /// The windows in a row that a full service explains. Their answers count only until clients
    /// begin to leave, since the service then works for those too.
    saturated: Window,
    /// Requests lost since the first of them.
    lost: f64,
    /// Seconds in a row: since the first of them, and in which answers kept up with arrivals.
    standing: f64,
    keeping_up: f64,
    /// A second, by class from the highest.
    arriving: [f64; 4],
    /// The most answers a second of late. It stands in for a service that collapses too soon to be measured.
    throughput: f64,
    /// Answers a second; 0 unless the pool is full.
    capacity: f64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Window {
    seconds: f64,
    arrived: [f64; 4],
    answered: f64,
    /// Of the answers: those that found no queue.
    quick: f64,
    lost: f64,
}

impl Observer {
    pub fn absorb(&mut self, p: &Parameters, samples: &Samples, report: &Report) {
        for (sum, count) in self.window.arrived.iter_mut().zip(report.arrived_by_class) {
            *sum += f64::from(count);
        }
        for sample in &report.samples {
            let index = samples.endpoints.find(sample.start.label.endpoint);
            let endpoints = samples.endpoints.among(EndpointSet::only(index));
            let calm: f64 = endpoints.map(|(_, it)| it.slow_from(p)).sum();
            let is_answered = sample.ending == Ending::Served;
            self.window.answered += f64::from(is_answered);
            self.window.quick += f64::from(is_answered && as_seconds(sample.held) < calm);
            self.window.lost += f64::from(sample.ending.is_lost());
        }
    }

    pub fn step(&mut self, samples: &mut Samples, tick: &Tick) -> Reason {
        let p = tick.parameters;
        if tick.elapsed >= IDLE_AFTER {
            *self = Self::zeroed();
        } else {
            self.window.seconds += as_seconds(tick.elapsed);
        }
        let arrived: f64 = self.window.arrived.iter().sum();
        let length = samples.baseline.calm_latency().max(p.least_wait / 2.0);
        if self.window.seconds >= length && arrived >= p.observed_arrivals {
            let window = std::mem::replace(&mut self.window, Window::zeroed());
            self.judge(&window, samples, tick);
        }
        match self.capacity > 0.0 {
            true => Reason::Saturated {
                more: Measurement::new(tick.in_flight.into(), self.arriving.iter().sum()),
                fewer: Measurement::new(samples.baseline.usual_in_flight(), self.capacity),
            },
            false => Reason::Calm,
        }
    }

    /// Whether the service may be full, so that its latency is not to be learned.
    pub fn is_wary(&self) -> bool {
        self.saturated.seconds + self.lost > 0.0
    }

    pub fn capacity(&self) -> Option<f64> {
        Some(self.capacity).filter(|&it| it > 0.0)
    }

    /// By class from the highest: the share that the capacity has no room for.
    pub fn excess(&self) -> [f32; 4] {
        let mut room = self.capacity().unwrap_or(f64::INFINITY);
        self.arriving.map(|rate| {
            let served = rate.min(room);
            room -= served;
            (1.0 - served / rate).max(0.0) as f32
        })
    }

    fn judge(&mut self, window: &Window, samples: &mut Samples, tick: &Tick) {
        let (p, arrived) = (tick.parameters, window.arrived.iter().sum::<f64>());
        for (rate, count) in self.arriving.iter_mut().zip(window.arrived) {
            *rate += WINDOW_WEIGHT * (count / window.seconds - *rate);
        }
        if window.answered > 0.0 {
            let rate = window.answered / window.seconds;
            self.throughput = rate.max(self.throughput * THROUGHPUT_KEPT);
        }
        let is_keeping_up = window.answered >= arrived - arrived.sqrt() / 2.0;
        self.keeping_up = f64::from(is_keeping_up) * (self.keeping_up + window.seconds);
        let has_kept_up = self.keeping_up > p.retry_seconds.max(p.step_latencies * window.seconds);
        if has_kept_up && self.is_wary() {
            // It is slow for a reason of its own.
            let endpoints = samples.endpoints.among_mut(EndpointSet::ALL);
            endpoints.for_each(Endpoint::forget_calm);
        }
        if has_kept_up || window.quick > p.observed_quick * window.answered.max(p.least_slow) {
            *self = Self {
                arriving: self.arriving,
                throughput: self.throughput,
                ..Self::zeroed()
            };
            return;
        }
        // Silence is no sign by itself, since a pause ends well.
        if !self.is_wary() && (is_keeping_up || window.answered + window.lost == 0.0) {
            return;
        }
        self.lost += window.lost;
        if window.lost <= p.observed_quick * window.answered && window.answered > 0.0 {
            self.saturated.seconds += window.seconds;
            self.saturated.answered += window.answered;
        }
        self.standing = f64::from(!is_keeping_up) * (self.standing + window.seconds);
        let is_hopeless = self.lost >= p.collapse_losses
            || self.standing > p.retry_seconds.max(p.firm_latencies * window.seconds);
        if is_hopeless && self.saturated.answered >= p.observed_arrivals {
            self.capacity = self.saturated.answered / self.saturated.seconds;
        } else if window.answered == 0.0 && self.lost >= p.observed_arrivals {
            self.capacity = self.throughput;
        }
    }
}
