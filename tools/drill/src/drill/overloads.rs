//! Overloads of one service, and healthy traffic that could be mistaken for them.

use super::{CALM, Drill, Variation, healthy_targets, overload_targets, path_to, usual_service};
use crate::load::{Retries, Traffic};
use crate::service::{Shape, Spec};
use crate::time::Rate;

pub const ALL: &[fn(&Variation) -> Drill] =
    &[spike, slowdown, cold, hog, storm, healthy, shared, jump];

pub fn spike(variation: &Variation) -> Drill {
    spike_on(usual_service(), variation)
}

pub fn spike_on(service: Spec, variation: &Variation) -> Drill {
    let load = Rate::steady(0.5).then(CALM, variation.load_or(3.0));
    Drill {
        story: "6 s at half load, then 20 s at 3× capacity.",
        targets: overload_targets(variation, 95.0, 220.0),
        ..Drill::new("spike", variation.apply(service), &load, CALM..CALM + 20.0)
    }
}

fn slowdown(variation: &Variation) -> Drill {
    let mut service = variation.apply(usual_service());
    service.speed = Rate::steady(1.0).then(CALM, 0.25);
    let load = Rate::steady(variation.load_or(0.7));
    Drill {
        story: "A steady 70% load. After 6 s the service is 4× slower for 20 s.",
        targets: overload_targets(variation, 95.0, 800.0),
        ..Drill::new("slowdown", service, &load, CALM..CALM + 20.0)
    }
}

fn cold(variation: &Variation) -> Drill {
    let load = Rate::steady(variation.load_or(3.0));
    Drill {
        story: "3× capacity from the first request, judged after 8 s.",
        targets: overload_targets(variation, 95.0, 220.0),
        ..Drill::new("cold", variation.apply(usual_service()), &load, 8.0..24.0)
    }
}

fn hog(variation: &Variation) -> Drill {
    let mut drill = spike(variation);
    let capacity = drill.services[0].capacity();
    let others = Traffic {
        path: path_to(0),
        class: "normal",
        callers: 0..10,
        rate: Rate::steady(0.5 * capacity),
        protected: true,
    };
    let excess = (variation.load_or(3.0) - 0.5).max(0.0);
    let hog = Traffic {
        callers: 10..11,
        rate: Rate::steady(0.0).then(CALM, excess * capacity),
        protected: false,
        ..others.clone()
    };
    drill.load.traffic = vec![others, hog];
    Drill {
        name: "hog",
        story: "One class. Ten callers, the protected ones, send 0.5× capacity together. After \
                6 s one more sends 2.5×.",
        targets: overload_targets(variation, 95.0, 300.0),
        ..drill
    }
}

fn storm(variation: &Variation) -> Drill {
    let mut service = variation.apply(usual_service());
    service.speed = Rate::steady(1.0).then(CALM, 0.1).then(CALM + 4.0, 1.0);
    let load = Rate::steady(variation.load_or(0.8));
    let mut drill = Drill::new("storm", service, &load, CALM + 6.0..CALM + 20.0);
    drill.load.retries = Retries::AtOnce(3);
    Drill {
        story: "80% load. The service is 10× slower for 4 s, and clients retry three times at \
                once. Judged from 2 s after.",
        targets: overload_targets(variation, 99.0, 220.0),
        ..drill
    }
}

fn healthy(variation: &Variation) -> Drill {
    let mut service = Spec::new(32, 0.040);
    service.shape = Shape::Mixed;
    let load = Rate::steady(variation.load_or(0.7));
    Drill {
        story: "70% load on 32 workers. Nine requests in ten take 10 ms, and one takes 310 ms.",
        targets: healthy_targets(),
        ..Drill::new("healthy", variation.apply(service), &load, 0.0..25.0)
    }
}

fn shared(variation: &Variation) -> Drill {
    Drill {
        name: "shared",
        story: "The spike, on 24 workers of 60 ms behind three proxies that do not talk to each \
                other.",
        proxies: 3,
        targets: overload_targets(variation, 93.0, 500.0),
        ..spike_on(Spec::new(24, 0.060), variation)
    }
}

fn jump(variation: &Variation) -> Drill {
    let service = variation.apply(Spec::new(200, 0.200));
    let load = Rate::steady(0.05).then(CALM, variation.load_or(0.85));
    Drill {
        story: "200 workers of 200 ms. After 6 s the load jumps from 5% to a bearable 85%.",
        targets: healthy_targets(),
        ..Drill::new("jump", service, &load, CALM..CALM + 14.0)
    }
}
