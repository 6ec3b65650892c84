//! Overloads of one service, and healthy traffic that could be mistaken for them.

use super::{CALM, Drill, Measure, Shape, Target, Variation, load, overload_targets};
use crate::scenario::{Change, Contention, Load, Rate, Service};

pub const ALL: &[fn(&Variation) -> Drill] = &[
    spike,
    slowdown,
    cold,
    hog,
    storm,
    healthy,
    shared,
    jump,
    cold_thrash,
    six_proxies,
];

pub fn spike(variation: &Variation) -> Drill {
    spike_on(Service::default(), variation)
}

pub fn spike_on(service: Service, variation: &Variation) -> Drill {
    let load = [(0.0, 0.5), (CALM, variation.load_or(3.0))];
    Drill {
        story: "6 s at half load, then 20 s at 3× capacity.",
        targets: overload_targets(variation, 95.0, 220.0),
        ..Drill::loaded("spike", variation.apply(service), &load, CALM..CALM + 20.0)
    }
}

fn slowdown(variation: &Variation) -> Drill {
    let mut service = variation.apply(Service::default());
    service.changes = vec![Change::slowdown(CALM, 4.0)];
    let load = [(0.0, variation.load_or(0.7))];
    Drill {
        story: "A steady 70% load. After 6 s the service is 4× slower for 20 s.",
        targets: overload_targets(variation, 95.0, 800.0),
        ..Drill::loaded("slowdown", service, &load, CALM..CALM + 20.0)
    }
}

fn cold(variation: &Variation) -> Drill {
    let load = [(0.0, variation.load_or(3.0))];
    Drill {
        story: "3× capacity from the first request, judged after 8 s.",
        targets: overload_targets(variation, 95.0, 220.0),
        ..Drill::loaded(
            "cold",
            variation.apply(Service::default()),
            &load,
            8.0..24.0,
        )
    }
}

fn hog(variation: &Variation) -> Drill {
    let service = variation.apply(Service::default());
    let others = Load {
        rates: vec![Rate::from(0.0, 0.5 * service.capacity())],
        protected: true,
        ..load("others")
    };
    let excess = (variation.load_or(3.0) - 0.5).max(0.0);
    let hog = Load {
        rates: vec![Rate::from(CALM, excess * service.capacity())],
        callers: 1,
        ..load("hog")
    };
    Drill {
        story: "One class. Ten callers, the protected ones, send 0.5× capacity together. After \
                6 s one more sends 2.5×.",
        targets: overload_targets(variation, 95.0, 300.0),
        ..Drill::new("hog", service, vec![others, hog], CALM..CALM + 20.0)
    }
}

fn storm(variation: &Variation) -> Drill {
    let mut service = variation.apply(Service::default());
    service.changes = vec![
        Change::slowdown(CALM, 10.0),
        Change::slowdown(CALM + 4.0, 1.0),
    ];
    let load = [(0.0, variation.load_or(0.8))];
    let drill = Drill::loaded("storm", service, &load, CALM + 6.0..CALM + 20.0);
    Drill {
        story: "80% load. The service is 10× slower for 4 s, and clients retry three times at \
                once. Judged from 2 s after.",
        targets: overload_targets(variation, 99.0, 220.0),
        ..drill.each_load(|load| load.retries = 3)
    }
}

fn healthy(variation: &Variation) -> Drill {
    let service = Service {
        workers: 32,
        work: Shape::Mixed.around(40.0),
        ..Service::default()
    };
    let load = [(0.0, variation.load_or(0.7))];
    Drill {
        story: "70% load on 32 workers. Nine requests in ten take 10 ms, and one takes 310 ms.",
        targets: served(99.9, 99.9),
        ..Drill::loaded("healthy", variation.apply(service), &load, 0.0..25.0)
    }
}

fn shared(variation: &Variation) -> Drill {
    let mut drill = spike_on(Service::new(24, 60.0), variation);
    drill.scenario.proxies = 3;
    Drill {
        name: "shared",
        story: "The spike, on 24 workers of 60 ms behind three proxies that do not talk to each \
                other.",
        targets: overload_targets(variation, 93.0, 500.0),
        ..drill
    }
}

fn jump(variation: &Variation) -> Drill {
    let service = variation.apply(Service::new(200, 200.0));
    let load = [(0.0, 0.05), (CALM, variation.load_or(0.85))];
    Drill {
        story: "200 workers of 200 ms. After 6 s the load jumps from 5% to a bearable 85%.",
        targets: served(99.9, 99.9),
        ..Drill::loaded("jump", service, &load, CALM..CALM + 14.0)
    }
}

fn cold_thrash(variation: &Variation) -> Drill {
    let load = [(0.0, variation.load_or(4.0))];
    let drill = Drill::loaded(
        "cold-thrash",
        variation.apply(thrashing(16)),
        &load,
        15.0..55.0,
    );
    Drill {
        story: "16 workers of 400 ms whose throughput falls as their queue grows, and a deadline \
                of 4 s. 4× capacity from the first request, judged after 15 s.",
        targets: vec![Measure::Goodput.at_least(85.0)],
        ..drill.each_load(|load| load.deadline = 4.0)
    }
}

fn six_proxies(variation: &Variation) -> Drill {
    let load = [(0.0, 0.5), (10.0, variation.load_or(3.0))];
    let mut drill = Drill::loaded(
        "six-proxies",
        variation.apply(thrashing(24)),
        &load,
        10.0..50.0,
    );
    drill.scenario.proxies = 6;
    Drill {
        story: "24 workers of 400 ms whose throughput falls as their queue grows, behind six \
                proxies, and a deadline of 4 s. 10 s at half load, then 40 s at 3× capacity.",
        targets: served(85.0, 99.5),
        ..drill.each_load(|load| load.deadline = 4.0)
    }
}

fn thrashing(workers: u32) -> Service {
    Service {
        contention: Contention::Thrash { penalty: 0.3 },
        ..Service::new(workers, 400.0)
    }
}

fn served(goodput: f64, protected: f64) -> Vec<Target> {
    vec![
        Measure::Goodput.at_least(goodput),
        Measure::Protected.at_least(protected),
    ]
}
