use super::*;

const NO_CHANGE: Changes = Changes {
    slower: 0.001,
    faster: 0.01,
    resized: 0.01,
    sagged: 0.04,
    resized_from: f32::MIN,
    resized_to: f32::MAX,
    wander: 0.0016,
};

/// After a calm with so many in flight, and rounds of `(in flight, latency over the calm's)`.
fn after(usual: f32, rounds: &[(f32, f32)]) -> Belief {
    let mut belief = Belief::zeroed();
    belief.assume(&Calm {
        in_flight: usual,
        latency: 0.0,
        error: 0.04,
        typical_share: 1.0,
        knee: Expectation {
            level: usual.ln(),
            below: 0.1,
            above: 1.7,
            is_from_traffic: false,
        },
    });
    for &(in_flight, latency) in rounds {
        let seen = Evidence {
            level: in_flight.ln(),
            level_error: 0.0,
            latency: latency.ln(),
            error: 0.04,
            narrowing: Narrowing::UNKNOWN,
            step: 0.0,
            lone_step: 0.0,
            lone_error: 0.1,
        };
        belief.learn(seen, NO_CHANGE);
    }
    belief
}

#[test]
fn latency_that_rises_in_step_shows_the_knee() {
    let belief = after(10.0, &[(80.0, 2.0), (160.0, 4.0), (30.0, 1.0), (60.0, 1.5)]);
    assert!(belief.knee(0.1) > 32.0 && belief.knee(0.9) < 50.0);
    let worth = belief.appraiser(1e3, 1.0);
    assert!(worth(44.0) > worth(30.0) && worth(44.0) > worth(80.0));
}

#[test]
fn latency_that_is_high_but_flat_shows_room() {
    let belief = after(10.0, &[(30.0, 5.0), (60.0, 5.0), (120.0, 5.0)]);
    assert!(belief.chance_of_knee_above(120.0) > 0.7);
}

#[test]
fn latency_that_moves_by_itself_shows_other_proxies() {
    let steady = after(10.0, &[(80.0, 2.0); 12]);
    let restless = [2.0, 2.3, 2.6, 2.3].map(|latency| (80.0, latency));
    let restless = after(10.0, &restless.repeat(3));
    let (steady, restless) = (steady.chance_of_sharing(), restless.chance_of_sharing());
    assert!(steady < 0.2 && restless > 0.5, "{steady} {restless}");
}

#[test]
fn a_knee_under_one_slot_is_a_share_of_a_small_service() {
    let belief = after(0.4, &[(4.0, 5.0), (2.0, 2.5), (1.0, 1.25)]);
    assert!(belief.knee(0.5) < 1.2 && belief.chance_of_sharing() > 0.9);
}

#[test]
fn an_experiment_is_bold_while_the_knee_is_in_doubt_and_none_is_made_once_it_is_known() {
    // One round fits every shape, and each calls for another limit.
    let vague = after(10.0, &[(80.0, 2.0)]);
    let (greedy, bold) = (
        vague.best_experiment(50.0, 0.04, 0.0),
        vague.best_experiment(50.0, 0.04, 50.0),
    );
    assert!((bold / greedy).ln().abs() > 0.2, "{greedy} {bold}");

    let rounds = [(80.0, 2.0), (30.0, 1.0), (50.0, 1.25), (40.0, 1.0)];
    let sure = after(10.0, &rounds.repeat(5));
    let limit = sure.best_experiment(42.0, 0.04, 5.0);
    assert!((39.0..=45.0).contains(&limit), "{limit}");
}

#[test]
fn a_narrower_spread_tells_a_queue_from_a_crowded_service_but_not_from_a_delay() {
    let narrowed_by = |amount| Narrowing {
        amount,
        error: 0.15,
        most_expected: 0.6,
    };
    let queueing = Shape::Queueing { typical_share: 1.0 };
    let thrashing = Shape::Thrashing { exponent: 1.2 };
    let (narrower, same) = (narrowed_by(0.7), narrowed_by(0.0));
    assert!(narrower.fit(queueing, 1.0, 0.0) > 10.0 * narrower.fit(thrashing, 1.0, 0.0));
    assert!(same.fit(thrashing, 1.0, 0.0) > 10.0 * same.fit(queueing, 1.0, 0.0));
    for seen in [narrower, same] {
        assert_eq!(seen.fit(thrashing, 0.0, 1.0), 1.0);
    }
}

#[test]
fn a_resize_does_not_undo_what_is_known_of_sharing() {
    let alone = [(80.0, 2.0); 30];
    let halved = [&alone[..], &[(80.0, 4.0)]].concat();
    let before = after(10.0, &alone).chance_of_sharing();
    let resized = after(10.0, &halved).chance_of_sharing();
    assert!(resized < 1.5 * before, "{before} {resized}");
}
