//! Overloads in which the service is busy whatever is shed, and what matters is with which work.

use fastrand::Rng;

use super::{Drill, Group, Measure, Mixed, Variation, in_class, load};
use crate::random::log_uniform;
use crate::scenario::{Cost, Load, Rate, Seconds, Service};

pub const ALL: &[fn(&Variation) -> Drill] = &[
    |it| dear_caller(it.apply(Service::new(8, 20.0)), 25.0),
    |it| dear_endpoint(it.apply(Service::new(8, 20.0)), 25.0),
    |it| stuck_endpoint(it.apply(Service::new(16, 40.0)), 75.0),
    |it| tasks(it.apply(Service::new(8, 40.0)), 5, it.load_or(3.0)),
    |it| tasks_fleet(it.apply(Service::new(16, 40.0)), 5, it.load_or(3.0)),
    |it| streams(it.apply(Service::new(32, 1_500.0)), it.load_or(3.0)),
];

const CALM: Seconds = 10.0;
const JUDGED: Seconds = 28.0;
/// The light traffic's share of the service's capacity.
const LIGHT: f64 = 0.35;
/// So many that none is heavy.
const USERS: u32 = 1_000;

/// One of the drills, with another size, speed, cost, task length or number of proxies, or a
/// small service with mixed work.
pub fn drawn(seed: u64) -> Drill {
    let rng = &mut Rng::with_seed(seed);
    let workers = log_uniform(rng, 6.0, 64.0) as u32;
    let (speed, load) = (log_uniform(rng, 0.5, 3.0), log_uniform(rng, 2.0, 4.0));
    let service = |mean_ms: f64| Service::new(workers, mean_ms * speed);
    let mut drill = match seed % 7 {
        0 => dear_caller(service(20.0), log_uniform(rng, 5.0, 50.0)),
        1 => dear_endpoint(service(20.0), log_uniform(rng, 5.0, 50.0)),
        2 => stuck_endpoint(service(40.0), log_uniform(rng, 20.0, 100.0)),
        3 => tasks(service(40.0), rng.u32(2..=10), load),
        4 => streams(service(1_500.0), load),
        5 => return Mixed::drawn(rng).spike(),
        _ => return Mixed::drawn(rng).dear_caller(),
    };
    drill.scenario.proxies = rng.usize(1..=(workers as usize / 8).clamp(1, 4));
    let stretch = Variation {
        stretch: Some(speed),
        ..Variation::default()
    };
    stretch.finish(drill)
}

fn drill(name: &'static str, story: &'static str, service: Service, loads: Vec<Load>) -> Drill {
    Drill {
        group: Group::Fairness,
        story,
        ..Drill::new(name, service, loads, CALM..CALM + JUDGED)
    }
}

fn light(service: &Service) -> Load {
    Load {
        rates: vec![Rate::from(0.0, LIGHT * service.capacity())],
        path: "/items/{id}".into(),
        protected: true,
        ..load("light")
    }
}

/// Requests that each cost `factor` light ones, and together 2.5 times the service's capacity.
fn dear(service: &Service, factor: f64) -> Load {
    Load {
        rates: vec![Rate::from(CALM, 2.5 * service.capacity() / factor)],
        costs: vec![Cost::work(0.0, service.work.times(factor))],
        path: "/items/{id}".into(),
        deadline: 5.0,
        ..load("dear")
    }
}

fn dear_caller(service: Service, factor: f64) -> Drill {
    let dear = Load {
        callers: 1,
        ..dear(&service, factor)
    };
    let story = "8 workers. Ten callers, the protected ones, send 140/s of 20 ms. After 10 s one \
                 more sends 40/s of 500 ms to the same path.";
    Drill {
        targets: vec![
            Measure::Protected.at_least(95.0),
            Measure::UsefulWork.at_least(90.0),
        ],
        ..drill(
            "dear-caller",
            story,
            service.clone(),
            vec![light(&service), dear],
        )
    }
}

fn dear_endpoint(service: Service, factor: f64) -> Drill {
    let mut drill = dear_caller(service, factor).each_load(|load| {
        (load.callers, load.caller_group) = (USERS, Some("user".into()));
    });
    drill.scenario.loads[1].path = "/search".into();
    Drill {
        name: "dear-endpoint",
        story: "8 workers. 1,000 callers send 140/s of 20 ms, the protected ones. After 10 s they \
                also send 40/s of 500 ms to another path.",
        ..drill
    }
}

fn stuck_endpoint(service: Service, factor: f64) -> Drill {
    let stuck = Load {
        rates: vec![Rate::from(0.0, service.capacity() / 20.0)],
        costs: vec![Cost::work(CALM, service.work.times(factor))],
        path: "/reports".into(),
        deadline: 10.0,
        ..load("stuck")
    };
    let story = "16 workers, and 140/s of 40 ms that are protected. After 10 s another endpoint's \
                 20/s go from 40 ms to 3 s, each holding a worker.";
    let drill = Drill {
        targets: vec![Measure::Protected.at_least(90.0)],
        ..drill(
            "stuck-endpoint",
            story,
            service.clone(),
            vec![light(&service), stuck],
        )
    };
    drill.each_load(|load| (load.callers, load.caller_group) = (USERS, Some("user".into())))
}

fn tasks(service: Service, calls: u32, times: f64) -> Drill {
    let capacity = service.capacity() / f64::from(calls);
    let tasks = Load {
        rates: vec![
            Rate::from(0.0, 0.5 * capacity),
            Rate::from(CALM, times * capacity),
        ],
        calls,
        callers: USERS,
        protected: true,
        ..load("tasks")
    };
    let story = "8 workers. A task is five calls of 40 ms in a row, and fails with any of them. \
                 10 s at half load, then 3× capacity.";
    Drill {
        targets: vec![Measure::UsefulWork.at_least(88.0)],
        ..drill("tasks", story, service, vec![tasks])
    }
}

fn tasks_fleet(service: Service, calls: u32, times: f64) -> Drill {
    let mut drill = tasks(service, calls, times);
    drill.scenario.proxies = 4;
    Drill {
        name: "tasks-fleet",
        story: "The tasks on 16 workers, with their calls spread over four proxies.",
        targets: vec![Measure::UsefulWork.at_least(85.0)],
        ..drill
    }
}

fn streams(service: Service, times: f64) -> Drill {
    let (capacity, critical) = (service.capacity(), 0.234);
    let stream = |name, rates: &[(Seconds, f64)]| Load {
        rates: Vec::from_iter(rates.iter().map(|&(at, it)| Rate::from(at, it * capacity))),
        headers_first: true,
        callers: USERS,
        deadline: 8.0,
        ..load(name)
    };
    let loads = vec![
        Load {
            protected: true,
            ..in_class("critical", stream("critical", &[(0.0, critical)]))
        },
        stream("normal", &[(0.0, 0.5 - critical), (CALM, times - critical)]),
    ];
    let story = "32 workers. Headers come at once, and the body after 1.5 s of work, with a deadline \
                 of 8 s. 10 s at half load, then 3× capacity, of which 5/s are critical.";
    Drill {
        targets: vec![
            Measure::Protected.at_least(99.0),
            Measure::UsefulWork.at_least(90.0),
        ],
        ..drill("streams", story, service, loads)
    }
}
