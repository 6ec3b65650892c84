//! Workers behind an unbounded FIFO queue, in arithmetic.
//!
//! A request's finish time is computed when it arrives, from the computed finish of the request
//! before it. A late timer delays one reply, but takes nothing from the service's capacity. Work is
//! never cancelled: it uses its worker even when its client has left.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::statistics::{lognormal, quantile};
use crate::time::{Rate, Seconds};

#[derive(Clone, Debug)]
pub struct Spec {
    pub workers: u32,
    /// The mean work of a request.
    pub work: Seconds,
    pub shape: Shape,
    /// 1 is normal, 0.25 is four times slower, 0 is hung.
    pub speed: Rate,
    /// How much dearer a request gets for each `workers` requests that it finds waiting.
    pub contention: f64,
    /// The share of the work that is skipped under `X-Brownout`.
    pub brownout_saves: f64,
    /// The share of the remaining work that is skipped under `X-Feature-Disabled`.
    pub soft_kill_saves: f64,
}

impl Spec {
    pub fn new(workers: u32, work: Seconds) -> Self {
        Self {
            workers,
            work,
            shape: Shape::Lognormal,
            speed: Rate::steady(1.0),
            contention: 0.0,
            brownout_saves: 0.0,
            soft_kill_saves: 0.0,
        }
    }

    /// Requests per second, at normal speed.
    pub fn capacity(&self) -> f64 {
        f64::from(self.workers) / self.work
    }

    pub fn work_p99(&self) -> Seconds {
        let mut rng = Rng::with_seed(0);
        self.work * quantile((0..10_000).map(|_| self.shape.draw(&mut rng)), 0.99)
    }

    fn share_of_work(&self, marks: Marks) -> f64 {
        let left = |marked, saves| if marked { 1.0 - saves } else { 1.0 };
        left(marks.brownout, self.brownout_saves) * left(marks.soft_kill, self.soft_kill_saves)
    }
}

/// How work is spread around its mean.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Shape {
    /// Lognormal, σ 0.05
    Narrow,
    /// Lognormal, σ 0.5
    Lognormal,
    /// Lognormal, σ 1.2
    Heavy,
    /// One request in ten takes 31 times as long as the others
    Mixed,
}

impl Shape {
    /// A draw with mean 1.
    fn draw(self, rng: &mut Rng) -> f64 {
        match self {
            Self::Narrow => lognormal(rng, 0.05),
            Self::Lognormal => lognormal(rng, 0.5),
            Self::Heavy => lognormal(rng, 1.2),
            Self::Mixed if rng.u8(..10) == 0 => 7.75,
            Self::Mixed => 0.25,
        }
    }
}

/// What the filter asked the service to leave out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub brownout: bool,
    pub soft_kill: bool,
}

impl Marks {
    pub fn of(headers: &http::HeaderMap) -> Self {
        Self {
            brownout: headers.contains_key("x-brownout"),
            soft_kill: headers.contains_key("x-feature-disabled"),
        }
    }
}

pub struct Model {
    spec: Spec,
    rng: Rng,
    /// When each worker will have done all that it was given.
    free_at: Vec<Seconds>,
    /// When each waiting request will start, in order.
    starts: VecDeque<Seconds>,
}

impl Model {
    pub fn new(spec: Spec, seed: u64) -> Self {
        Self {
            free_at: vec![0.0; spec.workers as usize],
            spec,
            rng: Rng::with_seed(seed),
            starts: VecDeque::new(),
        }
    }

    /// Takes a request, and says when it will be done.
    pub fn accept(&mut self, now: Seconds, marks: Marks) -> Seconds {
        let crowding = self.waiting(now) as f64 / f64::from(self.spec.workers);
        let work = self.spec.work
            * self.spec.shape.draw(&mut self.rng)
            * self.spec.share_of_work(marks)
            * (1.0 + self.spec.contention * crowding);
        let worker = self.free_at.iter_mut().min_by(|a, b| a.total_cmp(b));
        let free_at = worker.expect("a service has a worker");
        let start = free_at.max(now);
        self.starts.push_back(start);
        *free_at = self.spec.speed.reaches(start, work);
        *free_at
    }

    pub fn waiting(&mut self, now: Seconds) -> usize {
        while self.starts.pop_front_if(|start| *start <= now).is_some() {}
        self.starts.len()
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    /// Requests per second over a backlog that is all there at the start.
    fn throughput(spec: Spec, marks: Marks) -> f64 {
        let mut model = Model::new(spec, 1);
        let finishes = (0..50_000).map(|_| model.accept(0.0, marks));
        50_000.0 / finishes.fold(0.0, f64::max)
    }

    fn assert_near(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 0.03, "{found} {expected}");
    }

    #[test]
    fn every_shape_has_the_stated_capacity() {
        for &shape in Shape::value_variants() {
            let mut spec = Spec::new(16, 0.040);
            spec.shape = shape;
            assert_near(throughput(spec, Marks::default()), 400.0);
        }
    }

    #[test]
    fn marks_make_work_cheaper() {
        let mut spec = Spec::new(16, 0.040);
        (spec.brownout_saves, spec.soft_kill_saves) = (0.5, 0.2);
        let marks = Marks {
            brownout: true,
            soft_kill: true,
        };
        assert_near(throughput(spec, marks), 1000.0);
    }

    #[test]
    fn contention_cuts_the_capacity_of_a_crowded_service() {
        let mut spec = Spec::new(16, 0.040);
        spec.contention = 0.01;
        assert!(throughput(spec, Marks::default()) < 100.0);
    }

    #[test]
    fn requests_wait_out_a_hang_in_order() {
        let mut spec = Spec::new(1, 0.1);
        spec.speed = Rate::steady(0.0).then(5.0, 1.0);
        let mut model = Model::new(spec, 1);
        let finishes = [0.0, 1.0, 2.0].map(|now| model.accept(now, Marks::default()));
        assert!(finishes[0] > 5.0 && finishes.is_sorted(), "{finishes:?}");
        assert_eq!(model.waiting(4.0), 2);
        assert_eq!(model.waiting(finishes[1]), 0);
    }
}
