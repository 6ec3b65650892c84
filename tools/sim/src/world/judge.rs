//! Builds a run's [`Outcome`].

use std::collections::VecDeque;
use std::ops::Range;

use spillway::time::{Micros, SECOND, as_seconds};

use super::cluster::Cluster;
use crate::outcome::{Outcome, Point, Record, Tally};
use crate::scenario::{Scenario, micros};

pub(super) struct Judge {
    pub interval: Micros,
    pub judged: Range<Micros>,
    end: Micros,
    outcome: Outcome,
    /// How many requests each cluster could have served while judged.
    capacity: Vec<f64>,
    capacity_counted_to: Micros,
    /// When the retries of the last second were sent.
    retries: VecDeque<Micros>,
}

impl Judge {
    pub fn new(scenario: &Scenario, clusters: usize) -> Self {
        let (interval, end) = (micros(scenario.interval).max(1), micros(scenario.seconds));
        let loads = vec![Tally::default(); scenario.loads.len()];
        let point = |index| Point {
            at: as_seconds(index * interval),
            loads: loads.clone(),
            ..Point::default()
        };
        Self {
            interval,
            judged: micros(scenario.judged().start)..micros(scenario.judged().end),
            end,
            outcome: Outcome {
                timeline: (0..end.div_ceil(interval)).map(point).collect(),
                loads,
                peak_in_service: vec![0; scenario.services.len()],
                ..Outcome::default()
            },
            capacity: vec![0.0; clusters],
            capacity_counted_to: 0,
            retries: VecDeque::new(),
        }
    }

    /// Counts a request by its last attempt.
    pub fn count(&mut self, record: &Record) {
        if let Some(point) = self.point_at(record.due) {
            point.loads[record.load].count(record);
        }
        if self.judged.contains(&record.due) {
            self.outcome.loads[record.load].count(record);
        }
    }

    pub fn count_sent(&mut self) {
        self.outcome.sent += 1;
    }

    pub fn count_retry(&mut self, now: Micros) {
        while self
            .retries
            .pop_front_if(|sent| *sent + SECOND <= now)
            .is_some()
        {}
        self.retries.push_back(now);
        self.outcome.peak_retries = self.outcome.peak_retries.max(self.retries.len());
        if let Some(point) = self.point_at(now) {
            point.retries += 1;
        }
    }

    /// A backend has no peak of its own.
    pub fn count_in_service(&mut self, cluster: usize, in_flight: usize) {
        if let Some(peak) = self.outcome.peak_in_service.get_mut(cluster) {
            *peak = in_flight.max(*peak);
        }
    }

    /// Call before a cluster's capacity changes.
    pub fn count_capacity(&mut self, now: Micros, clusters: &[Cluster]) {
        let to = now.min(self.end);
        let from = std::mem::replace(&mut self.capacity_counted_to, to);
        let judged = to
            .min(self.judged.end)
            .saturating_sub(from.max(self.judged.start));
        for (sum, cluster) in self.capacity.iter_mut().zip(clusters) {
            *sum += cluster.capacity() * as_seconds(judged);
        }
        if let Some(point) = self.point_at(from) {
            let per_second: f64 = clusters.iter().map(Cluster::capacity).sum();
            point.capacity += per_second * as_seconds(to - from);
        }
    }

    pub fn end_interval(&mut self, now: Micros, clusters: &[Cluster]) {
        self.count_capacity(now, clusters);
        if let Some(point) = self.point_at(now - self.interval) {
            point.service_queue = clusters.iter().map(Cluster::queued).sum::<usize>() as u64;
        }
    }

    pub fn verdict(mut self, scenario: &Scenario, clusters: &[Cluster]) -> Outcome {
        self.count_capacity(self.end, clusters);
        for point in &mut self.outcome.timeline {
            point.tally = Tally::sum(&point.loads);
        }
        Outcome {
            goodput: self.goodput(scenario, clusters),
            total: Tally::sum(&self.outcome.loads),
            ..self.outcome
        }
    }

    /// In calls, since that is what capacity is counted in.
    fn goodput(&self, scenario: &Scenario, clusters: &[Cluster]) -> f64 {
        let (mut served, mut offered) = (0.0, vec![0.0; clusters.len()]);
        for (load, tally) in scenario.loads.iter().zip(&self.outcome.loads) {
            served += tally.served as f64 * load.calls_in_all();
            offered[Cluster::index(scenario, load)] += tally.offered as f64 * load.calls_in_all();
        }
        let possible = |(index, cluster): (usize, &Cluster)| {
            (self.capacity[index] / cluster.heaviness()).min(offered[index])
        };
        served
            / clusters
                .iter()
                .enumerate()
                .map(possible)
                .sum::<f64>()
                .max(1.0)
    }

    fn point_at(&mut self, at: Micros) -> Option<&mut Point> {
        self.outcome.timeline.get_mut((at / self.interval) as usize)
    }
}
