//! Builds a run's [`Outcome`].

use spillway::time::{Micros, as_seconds};

use crate::outcome::{Outcome, Point, Record, Tally};
use crate::proxy::Proxy;
use crate::scenario::{Scenario, micros};
use crate::service::Server;

pub(super) struct Judge {
    pub interval: Micros,
    judged_from: Micros,
    end: Micros,
    outcome: Outcome,
    /// For each service: the judged requests offered, and how many it could have served.
    offered: Vec<f64>,
    capacity: Vec<f64>,
    capacity_counted_to: Micros,
    /// Open requests that each proxy has forwarded.
    forwarded: Vec<usize>,
}

impl Judge {
    pub fn new(scenario: &Scenario) -> Self {
        let (interval, end) = (micros(scenario.interval).max(1), micros(scenario.seconds));
        let services = scenario.services.len();
        let point = |index| Point {
            at: as_seconds(index * interval),
            ..Point::default()
        };
        Self {
            interval,
            judged_from: micros(scenario.judged_from),
            end,
            outcome: Outcome {
                timeline: (0..end.div_ceil(interval)).map(point).collect(),
                loads: vec![Tally::default(); scenario.loads.len()],
                peak_in_service: vec![0; services],
                ..Outcome::default()
            },
            offered: vec![0.0; services],
            capacity: vec![0.0; services],
            capacity_counted_to: 0,
            forwarded: vec![0; scenario.proxies],
        }
    }

    pub fn count(&mut self, record: &Record, service: usize) {
        if let Some(point) = self.point_at(record.due) {
            point.tally.count(record);
        }
        if record.due >= self.judged_from {
            self.outcome.total.count(record);
            self.outcome.loads[record.load].count(record);
            self.offered[service] += 1.0;
        }
    }

    pub fn count_forwarded(&mut self, proxy: usize) {
        self.forwarded[proxy] += 1;
        self.outcome.peak_forwarded = self.outcome.peak_forwarded.max(self.forwarded[proxy]);
    }

    pub fn count_closed(&mut self, proxy: usize) {
        self.forwarded[proxy] -= 1;
    }

    pub fn count_in_service(&mut self, service: usize, in_flight: usize) {
        let peak = &mut self.outcome.peak_in_service[service];
        *peak = in_flight.max(*peak);
    }

    /// Call before a service's capacity changes.
    pub fn count_capacity(&mut self, now: Micros, servers: &[Server]) {
        let to = now.min(self.end);
        let from = std::mem::replace(&mut self.capacity_counted_to, to);
        let judged = as_seconds(to.saturating_sub(from.max(self.judged_from)));
        for (sum, server) in self.capacity.iter_mut().zip(servers) {
            *sum += server.capacity() * judged;
        }
        if let Some(point) = self.point_at(from) {
            let per_second: f64 = servers.iter().map(Server::capacity).sum();
            point.capacity += per_second * as_seconds(to - from);
        }
    }

    pub fn end_interval(&mut self, now: Micros, servers: &[Server], proxies: &[Proxy]) {
        self.count_capacity(now, servers);
        let gauge = |name| proxies.iter().map(|proxy| proxy.stat(name, &[])).sum();
        if let Some(point) = self.point_at(now - self.interval) {
            point.limit = gauge("spillway_limit");
            point.in_flight = gauge("spillway_in_flight");
            point.queue_depth = gauge("spillway_queue_depth");
        }
    }

    pub fn verdict(mut self, servers: &[Server], proxies: &[Proxy]) -> Outcome {
        self.count_capacity(self.end, servers);
        let possible = |(service, server): (usize, &Server)| {
            self.offered[service].min(self.capacity[service] / server.luck())
        };
        let possible: f64 = servers.iter().enumerate().map(possible).sum();
        Outcome {
            goodput: self.outcome.total.served as f64 / possible.max(1.0),
            lost_races: proxies.iter().map(|proxy| proxy.lost_races.get()).sum(),
            ..self.outcome
        }
    }

    fn point_at(&mut self, at: Micros) -> Option<&mut Point> {
        self.outcome.timeline.get_mut((at / self.interval) as usize)
    }
}
