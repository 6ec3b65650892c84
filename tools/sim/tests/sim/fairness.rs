//! Which work a full pool does: shares of slot time, whole tasks, and streams.

use std::collections::HashMap;

use serde_json::{Value, json};
use spillway::time::SECOND;
use spillway_sim::drills::{self, Measure, Mixed, Variation};
use spillway_sim::statistics::{mean, quantile};
use spillway_sim::{Cost, Load, Outcome, Pause, Scenario, Work};

use crate::support::*;

/// One caller that alone would fill eight workers `times` over.
fn flood(mean_ms: f64, times: f64) -> Load {
    Load {
        callers: 1,
        costs: vec![Cost::work(0.0, Work::of(mean_ms))],
        ..patient(30.0, load(&[(0.0, times * 8e3 / mean_ms)]))
    }
}

fn on_eight_workers(loads: impl Into<Vec<Load>>) -> Scenario {
    racing(0, judged_from(4.0, scenario(24.0, service(8, 40.0), loads)))
}

fn with_concurrency(concurrency: Value) -> spillway::policy::Policy {
    policy(json!({"concurrency": concurrency}))
}

#[track_caller]
fn assert_first_share(outcome: &Outcome, expected: f64) {
    let share = outcome.loads[0].useful_work / outcome.total.useful_work;
    assert!((share - expected).abs() < 0.06, "{share}");
}

#[test]
fn cheap_and_dear_callers_get_equal_slot_time_under_every_algorithm() {
    let scenario = on_eight_workers([flood(20.0, 1.5), flood(100.0, 3.0)]);
    let fixed = run(&scenario, fixed(8, json!({})));
    assert_first_share(&fixed, 0.5);
    assert_eq!(fixed.peak_forwarded, 8);
    // A slot's time includes the wait in the service, which weighs more on a cheap request.
    for adaptive in [
        json!({"algorithm": "aimd", "latency_target": "45ms", "max": 8}),
        json!({"max": 8}),
    ] {
        assert_first_share(&run(&scenario, with_concurrency(adaptive)), 0.5);
    }
}

#[test]
fn weights_set_the_shares_whatever_their_scale() {
    let gold = Load {
        path: "/gold".into(),
        ..flood(40.0, 2.0)
    };
    let scenario = on_eight_workers([gold, flood(40.0, 2.0)]);
    for (gold, rest) in [(3.0, 1.0), (90.0, 30.0), (0.03, 0.01)] {
        let weights = json!([{"match": {"path": "/gold"}, "weight": gold}, {"weight": rest}]);
        let weighted = json!({"algorithm": "fixed", "limit": 8, "weights": weights});
        assert_first_share(&run(&scenario, with_concurrency(weighted)), 0.75);
    }
}

#[test]
fn a_caller_gains_nothing_by_varying_its_paths_and_traces() {
    let varied = |name: usize| Load {
        path: format!("/{}", "x".repeat(name + 1)),
        caller_group: Some("one".into()),
        traced: true,
        ..flood(40.0, 0.2)
    };
    let loads = Vec::from_iter([flood(40.0, 1.0)].into_iter().chain((0..24).map(varied)));
    assert_first_share(&run(&on_eight_workers(loads), fixed(8, json!({}))), 0.5);
}

#[test]
fn a_fixed_limit_serves_a_light_endpoint_beside_a_dear_one() {
    let drill = drills::named("dear-endpoint");
    let outcome = run(&drill.scenario, fixed(8, json!({})));
    let served = outcome.loads[0].served_share();
    assert!(served >= 0.93, "{served}");
}

#[test]
fn an_empty_policy_serves_most_light_traffic_beside_a_dear_caller() {
    let drill = drills::named("dear-caller");
    let served = (0..5).map(|seed| drill.simulate(seed).figure(&drill, Measure::Protected));
    let median = quantile(served, 0.5);
    assert!(median >= 93.0, "{median}");
}

#[test]
fn a_few_dear_requests_do_not_block_a_service_of_one_core() {
    for service in [true, false].map(Mixed::one_core) {
        for (drill, least) in [(service.spike(), 85.0), (service.dear_caller(), 75.0)] {
            let served = (0..12).map(|it| drill.simulate(it).figure(&drill, Measure::Protected));
            let served = mean(served);
            assert!(served >= least, "{served} in {} of {service:?}", drill.name);
        }
    }
}

#[test]
fn streams_that_are_shorter_than_a_second_in_the_calm_are_protected() {
    let quicker = Variation {
        work: Some(750.0),
        stretch: Some(0.5),
        ..Variation::default()
    };
    let drill = &drills::select(&["streams".into()], &quicker).unwrap()[0];
    let useful = (0..5).map(|seed| drill.simulate(seed).figure(drill, Measure::UsefulWork));
    let median = quantile(useful, 0.5);
    assert!(median >= 90.0, "{median}");
}

#[test]
fn tasks_stay_whole_across_proxies_that_share_nothing() {
    let drill = drills::named("tasks-fleet");
    let useful = Measure::UsefulWork.of(&drill, &run(&drill.scenario, fixed(5, json!({}))), None);
    assert!(useful >= 80.0, "{useful} with equal limits");
    let automatic = (0..7).map(|seed| drill.simulate(seed).figure(&drill, Measure::UsefulWork));
    let median = quantile(automatic, 0.5);
    assert!(median >= 77.0, "{median}");
}

#[test]
fn tasks_do_not_push_the_limit_past_the_knee_of_a_service_that_thrashes() {
    let deep = Variation {
        load: Some(9.0),
        contention: Some(0.2),
        ..Variation::default()
    };
    let drill = &drills::select(&["tasks".into()], &deep).unwrap()[0];
    let useful = (0..5).map(|seed| drill.simulate(seed).figure(drill, Measure::UsefulWork));
    let median = quantile(useful, 0.5);
    assert!(median >= 90.0, "{median}");
}

#[test]
fn no_user_without_a_trace_stays_out_for_minutes() {
    let users = Load {
        callers: 100,
        ..patient(5.0, load(&[(0.0, 60.0)]))
    };
    let scenario = scenario(400.0, service(4, 200.0), [users]);
    let mut served_at = HashMap::new();
    for record in records(&scenario, fixed(4, json!({}))) {
        let last = served_at.entry(record.caller).or_insert(0);
        assert!(record.ended - *last < 150 * SECOND, "{record:?}");
        if record.fate.is_good() {
            *last = record.ended;
        }
    }
}

#[test]
fn critical_requests_outlast_a_pause_in_a_standing_queue() {
    let mut service = service(8, 20.0);
    service.pauses = vec![Pause {
        at: 3.0,
        seconds: 0.3,
        every: Some(1.0),
    }];
    let loads = [
        in_class("critical", patient(2.0, load(&[(0.0, 40.0)]))),
        load(&[(0.0, 1_100.0)]),
    ];
    let outcome = run(&scenario(12.0, service, loads), fixed(8, json!({})));
    assert_eq!(outcome.loads[0].served_share(), 1.0);
}

#[test]
fn a_critical_request_outwaits_two_dear_ones() {
    let dear = Load {
        poll: Some(4.0),
        ..patient(10.0, burst(2.0, 2))
    };
    let loads = [
        in_class("critical", patient(10.0, load(&[(0.0, 5.0)]))),
        dear,
    ];
    let outcome = run(&scenario(8.0, service(2, 20.0), loads), fixed(2, json!({})));
    assert_eq!(outcome.loads[0].served_share(), 1.0);
}

#[test]
fn each_class_waits_for_its_own_timeout() {
    let blocker = Load {
        poll: Some(3.0),
        ..patient(5.0, burst(0.0, 1))
    };
    let waiter = |class| in_class(class, patient(5.0, burst(0.1, 1)));
    let scenario = scenario(
        1.0,
        service(1, 10.0),
        [
            blocker,
            waiter("background"),
            waiter("normal"),
            waiter("critical"),
        ],
    );
    let timeouts = json!({"timeout": {"background": "200ms", "normal": "1s"}});
    let ends = records(&scenario, fixed(1, timeouts));
    let ends = ends
        .iter()
        .map(|it| (it.load, it.ended / (SECOND / 10), it.fate.is_good()));
    assert_eq!(
        Vec::from_iter(ends),
        [(1, 3, false), (2, 11, false), (0, 30, true), (3, 30, true)]
    );
}

#[test]
fn thousands_of_idle_streams_are_neither_shed_nor_held_though_the_service_ends_them() {
    for stream in [3.0, 40.0] {
        let idle = Load {
            stream,
            ..load(&[(0.0, 60.0), (100.0, 200.0)])
        };
        let outcome = run_unconfigured(&scenario(150.0, service(16, 5.0), [idle]));
        assert_left_alone(&outcome);
    }
}

#[test]
fn a_stream_in_one_pool_does_not_wait_for_a_slower_pool_to_give_its_slot_back() {
    let streams = Load {
        stream: 20.0,
        ..load(&[(2.0, 10.0)])
    };
    let slow = Load {
        service: 1,
        stream: 0.2,
        ..patient(5.0, load(&[(0.0, 30.0)]))
    };
    let mut scenario = scenario(
        10.0,
        service(8, 5.0),
        [load(&[(0.0, 100.0)]), streams, slow],
    );
    scenario.services.push(spillway_sim::Service {
        name: "slow".into(),
        ..service(100, 300.0)
    });
    let soon = json!({
        "pools": [{"name": "fast", "match": {"upstream": "service"}, "queue": {"size": 0},
                   "concurrency": {"algorithm": "fixed", "limit": 8, "release": "soon"}}],
        "concurrency": {"algorithm": "none"},
    });
    let served = run(&scenario, policy(soon)).loads[0].served_share();
    assert!(served >= 0.995, "{served}");
}

#[test]
fn a_caller_at_its_own_cap_sets_off_no_trigger_for_the_others() {
    let capped = Load {
        callers: 1,
        ..load(&[(0.0, 600.0)])
    };
    let others = Load {
        path: "/recs".into(),
        callers: 100,
        ..load(&[(0.0, 100.0)])
    };
    let policy = policy(json!({
        "concurrency": {"per_caller": 10},
        "features": [{"name": "recs", "match": {"path": "/recs"}, "when": {"signal": "shed_ratio", "enter": 0.5}}],
    }));
    let outcome = run(
        &scenario(10.0, service(100, 40.0), [others, capped]),
        policy,
    );
    assert!(outcome.loads[1].shed > 1_000);
    assert_eq!(outcome.loads[0].served_share(), 1.0);
}
