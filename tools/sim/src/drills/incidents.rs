//! Failing upstreams, retries, and degrading in place of shedding.

use serde_json::json;

use super::overloads::spike_on;
use super::{
    Baseline, CALM, Drill, Measure, Variation, in_class, load, overload_targets, policy_with,
};
use crate::scenario::{Change, Load, Pause, Rate, Service};

pub const ALL: &[fn(&Variation) -> Drill] = &[hang, neighbour, herd, mesh, brownout];

fn hang(variation: &Variation) -> Drill {
    let mut service = variation.apply(Service::default());
    service.pauses = vec![Pause {
        at: CALM,
        seconds: 8.0,
        every: None,
    }];
    let load = [(0.0, variation.load_or(0.7))];
    Drill {
        story: "70% load. The service answers nothing for 8 s, then works off what it was sent. \
                Judged from 2 s after.",
        targets: overload_targets(variation, 99.0, 220.0),
        ..Drill::loaded("hang", service, &load, CALM + 10.0..CALM + 20.0)
    }
}

fn neighbour(variation: &Variation) -> Drill {
    let mut slow = variation.apply(Service::default());
    let healthy = Service {
        name: "neighbour".into(),
        ..slow.clone()
    };
    slow.changes = vec![Change::slowdown(CALM, 4.0)];
    let times = variation.load_or(0.7);
    let to_healthy = Load {
        service: 1,
        rates: vec![Rate::from(0.0, times * healthy.capacity())],
        caller_group: Some("caller".into()),
        protected: true,
        ..in_class("background", load("neighbour"))
    };
    let mut drill = Drill::loaded("neighbour", slow, &[(0.0, times)], CALM..CALM + 20.0)
        .each_load(|to_slow| to_slow.protected = false);
    drill.scenario.services.push(healthy);
    drill.scenario.loads.push(to_healthy);
    Drill {
        story: "Two upstreams at 70% load. After 6 s one is 4× slower. The protected requests \
                are those to the other, all of them background.",
        targets: overload_targets(variation, 95.0, 220.0),
        ..drill
    }
}

fn herd(variation: &Variation) -> Drill {
    let load = [
        (0.0, 0.3),
        (CALM, variation.load_or(5.0)),
        (CALM + 1.0, 0.3),
    ];
    let service = variation.apply(Service::default());
    let drill = Drill::loaded("herd", service, &load, CALM..CALM + 14.0);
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
        ..drill.each_load(|load| (load.retries, load.obeys_retry_after) = (10, true))
    }
}

fn mesh(variation: &Variation) -> Drill {
    // Half the usual service, because a request may cross two Envoys three times.
    let mut drill = spike_on(Service::new(8, 40.0), variation);
    drill.targets.push(Measure::Amplification.at_most(1.02));
    drill.scenario.mesh_retries = 2;
    Drill {
        name: "mesh",
        story: "The spike, on 8 workers, through a calling Envoy that retries every 5xx twice.",
        baseline: Some(Baseline {
            label: "Retries not stopped",
            policy: policy_with("responses", json!({"stop_retries": false})),
        }),
        ..drill
    }
}

fn brownout(variation: &Variation) -> Drill {
    let mut service = variation.apply(Service::default());
    (service.degraded_cost, service.doubly_degraded_cost) = (0.7, Some(0.7 * 0.7));
    let judged = CALM..CALM + 20.0;
    let load = [
        (0.0, 0.5),
        (CALM, variation.load_or(3.0)),
        (judged.end, 0.7),
    ];
    let mut drill = Drill::loaded("brownout", service, &load, judged);
    drill.scenario.seconds += 45.0;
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
