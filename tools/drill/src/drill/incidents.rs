//! Failing upstreams, retries, and degrading in place of shedding.

use serde_json::json;

use super::overloads::spike_on;
use super::{
    Baseline, CALM, Drill, Variation, overload_targets, path_to, policy_with, usual_service,
};
use crate::load::{Retries, Traffic};
use crate::score::Measure;
use crate::service::Spec;
use crate::time::Rate;

pub const ALL: &[fn(&Variation) -> Drill] = &[hang, neighbour, herd, mesh, brownout];

fn hang(variation: &Variation) -> Drill {
    let mut service = variation.apply(usual_service());
    service.speed = Rate::steady(1.0).then(CALM, 0.0).then(CALM + 8.0, 1.0);
    let mut targets = overload_targets(variation, 99.0, 220.0);
    targets.push(Measure::LowestLimit.at_most(service.workers.into()));
    let load = Rate::steady(variation.load_or(0.7));
    Drill {
        story: "70% load. The service answers nothing for 8 s, then works off what it was sent. \
                Judged from 2 s after.",
        targets,
        ..Drill::new("hang", service, &load, CALM + 10.0..CALM + 20.0)
    }
}

fn neighbour(variation: &Variation) -> Drill {
    let healthy = variation.apply(usual_service());
    let mut slow = healthy.clone();
    slow.speed = Rate::steady(1.0).then(CALM, 0.25);
    let load = Rate::steady(variation.load_or(0.7));
    let to_healthy = Traffic {
        path: path_to(1),
        class: "background",
        callers: 0..10,
        rate: load.times(healthy.capacity()),
        protected: true,
    };
    let mut drill = Drill::new("neighbour", slow, &load, CALM..CALM + 20.0);
    for to_slow in &mut drill.load.traffic {
        to_slow.protected = false;
    }
    drill.services.push(healthy);
    drill.load.traffic.push(to_healthy);
    Drill {
        story: "Two upstreams at 70% load. After 6 s one is 4× slower. The protected requests \
                are those to the other, all of them background.",
        targets: overload_targets(variation, 95.0, 220.0),
        ..drill
    }
}

fn herd(variation: &Variation) -> Drill {
    let burst = Rate::steady(0.3).then(CALM, variation.load_or(5.0));
    let load = burst.then(CALM + 1.0, 0.3);
    let service = variation.apply(usual_service());
    let mut drill = Drill::new("herd", service, &load, CALM..CALM + 14.0);
    drill.load.retries = Retries::WhenTold(10);
    Drill {
        story: "30% load, and one second at 5× capacity. Refused clients come back exactly when \
                Retry-After says.",
        baseline: Some(Baseline {
            label: "Jitter off",
            policy: policy_with("responses", json!({"jitter": false})),
        }),
        targets: vec![
            Measure::Goodput.at_least(99.0),
            Measure::RetryPeak.at_most(0.7).times_baseline(),
        ],
        ..drill
    }
}

fn mesh(variation: &Variation) -> Drill {
    // Half the usual service, because a request may cross two Envoys three times.
    let mut drill = spike_on(Spec::new(8, 0.040), variation);
    drill.targets.push(Measure::Amplification.at_most(1.02));
    Drill {
        name: "mesh",
        story: "The spike, on 8 workers, through a calling Envoy that retries every 5xx twice.",
        calling_envoy_retries: Some(2),
        baseline: Some(Baseline {
            label: "Retries not stopped",
            policy: policy_with("responses", json!({"stop_retries": false})),
        }),
        ..drill
    }
}

fn brownout(variation: &Variation) -> Drill {
    let mut service = variation.apply(usual_service());
    (service.brownout_saves, service.soft_kill_saves) = (0.3, 0.3);
    let judged = CALM..CALM + 20.0;
    let overload = Rate::steady(0.5).then(CALM, variation.load_or(3.0));
    let load = overload.then(judged.end, 0.7);
    let mut drill = Drill::new("brownout", service, &load, judged);
    drill.load.duration += 45.0;
    let recommendations = json!({
        "name": "recommendations",
        "kill": "soft",
        "when": {"signal": "shed_ratio", "enter": 0.1, "exit": 0.01, "hold": "5s"},
        "ramp": "5s",
    });
    Drill {
        story: "The spike, then 45 s at 70% load. The service skips 30% of its work under \
                brownout, and 30% of the rest while a feature is soft-killed.",
        policy: policy_with("features", json!([recommendations])),
        baseline: Some(Baseline {
            label: "Shedding alone",
            policy: policy_with("brownout", json!(false)),
        }),
        targets: vec![
            Measure::Goodput.at_least(1.5).times_baseline(),
            Measure::Protected.at_least(99.0),
            Measure::Relapses.at_most(0.0),
            Measure::LostInRecovery.at_most(0.0),
            Measure::DegradedAtEnd.at_most(0.0),
        ],
        ..drill
    }
}
