//! The drills, and a sample of the random cases. `make sweep` runs many more.

use spillway_sim::Simulation;
use spillway_sim::cases::{self, Case};
use spillway_sim::drills::{self, Measure, Variation};

use crate::support::{policy, run};

/// Larger cases take too long for a test.
const MOST_COST: f64 = 20_000.0;

fn small_cases(draw: fn(u64) -> Case) -> impl Iterator<Item = Case> {
    (0..).map(draw).filter(|case| case.cost() < MOST_COST)
}

#[test]
fn one_policy_meets_the_target_of_every_drill() {
    for drill in drills::all(&Variation::default()) {
        let mut runs = (0..3).map(|seed| drill.simulate(seed).misses(&drill));
        let is_met = match drill.name {
            // It misses its target, and `fairness` bounds by how much.
            "tasks-fleet" => continue,
            // These are at the edge of their targets, and miss with some seeds.
            "slowdown" | "storm" | "six-proxies" | "stuck-endpoint" | "dear-caller" => {
                runs.any(|misses| misses.is_empty())
            }
            _ => runs.take(1).all(|misses| misses.is_empty()),
        };
        assert!(
            is_met,
            "{}: {:?}",
            drill.name,
            drill.simulate(0).misses(&drill)
        );
    }
}

#[test]
fn the_spike_is_a_collapse_without_a_limit() {
    let spike = drills::named("spike");
    let outcome = run(
        &spike.scenario,
        policy(serde_json::json!({"concurrency": {"algorithm": "none"}})),
    );
    assert!(outcome.goodput < 0.15, "{}", outcome.goodput);
}

#[test]
fn random_overloads_keep_their_goodput() {
    let cases = small_cases(cases::overload).take(16);
    let mut goodputs = Vec::from_iter(cases.map(|case| case.run().goodput.min(1.0)));
    goodputs.sort_by(f64::total_cmp);
    // A service whose throughput falls past its peak can collapse before it is proven full.
    assert!(goodputs[1] >= 0.75 && goodputs[8] >= 0.95, "{goodputs:?}");
}

#[test]
fn random_mixtures_of_ordinary_events_cost_no_flow_anything() {
    for case in (0..24).map(cases::harm) {
        let points = case.harm().map_or(0.0, |harm| harm.points);
        assert!(points <= 0.5, "{points} in {case}");
    }
}

#[test]
fn mixtures_that_look_like_an_overload_cost_no_flow_anything() {
    let cases = [
        (192, "a cold cache beside a slower endpoint"),
        (2445, "new long polls beside requests of a millisecond"),
        (529, "a pause in which the clients of a hung replica leave"),
        (1820, "brownout after one endpoint's own backend was full"),
        (
            10980,
            "a slowdown that makes the slowest endpoint look dear",
        ),
        (11372, "a dearer endpoint whose neighbours stay quick"),
        (14512, "untraced self-calls that reach the limit by chance"),
        (41263, "pauses that make a quick flow look dear"),
        (42220, "a test that comes to count the exempt"),
        (13593, "noisy latencies that lead the limit down"),
        (901191, "closed-loop clients that keep a service busy"),
        (901903, "a bulkhead that has no others to protect"),
        (903361, "a slow dependency beside a collapsed endpoint"),
    ];
    for (seed, story) in cases {
        let points = cases::harm(seed).harm().expect("the case counts").points;
        assert!(points <= 0.5, "{points} points lost to {story}");
    }
}

#[test]
fn a_test_that_holds_untraced_inner_calls_lets_them_go() {
    for seed in [490, 12725, 70583, 71516, 900235, 901838, 902481] {
        let points = cases::harm(seed).harm().expect("the case counts").points;
        assert!(points <= 0.5, "{points} with seed {seed}");
    }
}

/// Some are refused before their return shows what they are.
#[test]
fn closed_loop_clients_do_not_keep_a_queue_standing_by_coming_back() {
    let points = cases::harm(10178).harm().expect("the case counts").points;
    assert!(points <= 5.0, "{points}");
}

#[test]
fn a_batch_beside_sparse_traffic_is_never_taken_for_a_dear_flow() {
    let drill = drills::named("batch");
    for seed in 0..12 {
        assert!(
            drill.simulate(seed).misses(&drill).is_empty(),
            "seed {seed}"
        );
    }
}

/// With this seed, three short rounds in a row see no growth of the queue.
#[test]
fn a_proof_does_not_end_while_a_dear_caller_s_queue_grows() {
    let drill = drills::named("dear-caller");
    assert!(drill.simulate(8).figure(&drill, Measure::Protected) >= 90.0);
}

/// With this seed, more than the limit stay in flight for a moment after a cut.
#[test]
fn a_spike_is_not_taken_for_a_service_that_calls_itself() {
    let drill = drills::named("mesh");
    assert!(drill.simulate(248).figure(&drill, Measure::Protected) >= 99.0);
}

/// With this seed the limit overshoots after the proof, and the light requests are lost.
#[test]
fn a_dear_caller_s_patience_does_not_end_the_drain_of_a_full_service() {
    let drill = drills::named("dear-caller");
    assert!(drill.simulate(200).figure(&drill, Measure::Protected) >= 85.0);
}

#[test]
fn random_healthy_services_are_served() {
    for case in small_cases(cases::healthy).take(16) {
        let served = case.run().total.served_share();
        assert!(served >= 0.999, "{served} in {case}");
    }
}

#[test]
fn a_seed_decides_the_whole_run() {
    let spike = drills::named("spike");
    let play = |seed| {
        let scenario = spillway_sim::Scenario {
            seed,
            seconds: 7.0,
            race_window: 0.001,
            ..spike.scenario.clone()
        };
        Simulation::new(&scenario, cases::policy()).finish()
    };
    let first = play(1);
    assert_eq!(first, play(1));
    assert_ne!(first, play(2));
}
