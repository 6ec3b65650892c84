//! Small services with a cheap endpoint and a dear one, as the real servers are. A few dear requests
//! can hold every worker, and they give few answers to judge by.

use fastrand::Rng;

use super::{Drill, Group, Measure, load};
use crate::cases::classes;
use crate::random::log_uniform;
use crate::scenario::{Contention, Cost, Load, Rate, Seconds, Service, Work};

#[derive(Clone, Copy, Debug)]
pub struct Mixed {
    pub cores: u32,
    /// It runs twice as many processes as it has cores, and one more. Otherwise one for each.
    pub shares_cores: bool,
    pub cheap: Work,
    /// The dear endpoint's cost over the cheap one's, and its share of the requests.
    pub factor: f64,
    pub share: f64,
    /// Multiples of its capacity.
    pub calm_load: f64,
    pub peak_load: f64,
    /// In dear requests' durations.
    pub calm: f64,
    pub deadline: f64,
}

/// In dear requests' durations.
const JUDGED: f64 = 100.0;

impl Mixed {
    /// Like the Flask and Node drills.
    pub fn one_core(shares_cores: bool) -> Self {
        Self {
            cores: 1,
            shares_cores,
            cheap: Work {
                sigma: 0.1,
                ..Work::of(7.0)
            },
            factor: 24.0,
            share: 0.07,
            calm_load: 0.5,
            peak_load: 3.0,
            calm: 36.0,
            deadline: 12.0,
        }
    }

    pub(super) fn drawn(rng: &mut Rng) -> Self {
        Self {
            cores: log_uniform(rng, 1.0, 12.0) as u32,
            shares_cores: rng.bool(),
            cheap: Work {
                sigma: if rng.bool() { 0.1 } else { 0.5 },
                ..Work::of(log_uniform(rng, 5.0, 30.0))
            },
            factor: log_uniform(rng, 10.0, 40.0),
            share: log_uniform(rng, 0.03, 0.2),
            calm_load: log_uniform(rng, 0.3, 0.6),
            peak_load: log_uniform(rng, 2.0, 4.0),
            calm: log_uniform(rng, 36.0, 120.0),
            deadline: log_uniform(rng, 12.0, 25.0),
        }
    }

    /// All traffic rises to the peak.
    pub fn spike(self) -> Drill {
        let phases = [
            (0.0, self.calm_load),
            (self.seconds(self.calm), self.peak_load),
        ];
        Drill {
            targets: vec![
                Measure::Protected.at_least(99.9),
                Measure::UsefulWork.at_least(95.0),
            ],
            ..self.drill("mixed-spike", self.usual(&phases))
        }
    }

    /// One more caller sends only dear requests, up to the peak. All are of one class.
    pub fn dear_caller(self) -> Drill {
        let excess = (self.peak_load - self.calm_load) * f64::from(self.cores);
        let dear = Load {
            rates: vec![Rate::from(
                self.seconds(self.calm),
                excess / self.seconds(1.0),
            )],
            callers: 1,
            deadline: self.seconds(self.deadline),
            ..load("dear")
        };
        let others = self.usual(&[(0.0, self.calm_load)]).into_iter();
        let others = others.map(|load| Load {
            headers: Default::default(),
            protected: true,
            ..load
        });
        let loads = others.chain([self.to("/search/{id}", self.factor, dear)]);
        Drill {
            targets: vec![
                Measure::Protected.at_least(95.0),
                Measure::UsefulWork.at_least(90.0),
            ],
            ..self.drill("mixed-dear", loads.collect())
        }
    }

    /// `phases` are instants, each with the multiple of its capacity that arrives from then on.
    fn usual(self, phases: &[(Seconds, f64)]) -> Vec<Load> {
        let endpoints = [
            ("/items/{id}", 1.0 - self.share, 1.0),
            ("/search/{id}", self.share, self.factor),
        ];
        let of_endpoint = |(path, share, factor)| {
            let rate = |&(at, times)| (at, times * share * self.service().capacity());
            let rates = Vec::from_iter(phases.iter().map(rate));
            let loads = classes(&rates, self.seconds(self.deadline)).into_iter();
            loads.map(move |load| Load {
                caller_group: Some("caller".into()),
                ..self.to(path, factor, load)
            })
        };
        endpoints.into_iter().flat_map(of_endpoint).collect()
    }

    fn to(self, path: &str, factor: f64, load: Load) -> Load {
        Load {
            path: path.into(),
            costs: vec![Cost::work(0.0, self.cheap.times(factor))],
            ..load
        }
    }

    fn service(self) -> Service {
        let mean_ms = self.cheap.mean_ms * (1.0 + self.share * (self.factor - 1.0));
        let service = Service::new(self.cores, mean_ms);
        match self.shares_cores {
            true => Service {
                contention: Contention::Share { exponent: 1.0 },
                max_running: Some(2 * self.cores + 1),
                ..service
            },
            false => service,
        }
    }

    fn seconds(self, dear_requests: f64) -> Seconds {
        dear_requests * self.factor * self.cheap.mean()
    }

    fn drill(self, name: &'static str, loads: Vec<Load>) -> Drill {
        let judged = self.seconds(self.calm)..self.seconds(self.calm + JUDGED);
        Drill {
            group: Group::Fairness,
            ..Drill::new(name, self.service(), loads, judged)
        }
    }
}
