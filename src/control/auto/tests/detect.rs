use super::super::detect::{Outcome, Scope, Test};
use super::*;

/// Whether each endpoint is proven full, if any is before the limit has met a demand of 400.
fn proven(seed: u64, law: Law) -> Option<[bool; 2]> {
    let mut rig = Rig::after_calm(seed, 2);
    let (mut test, mut scope) = (Test::zeroed(), Scope::zeroed());
    test.start(32.0);
    while test.limit() < 400.0 {
        test.absorb(&rig.play(test.limit(), law));
        if let Outcome::Full { more, fewer, .. } =
            rig.with_tick(|samples, tick| test.step(samples, &mut scope, 0.0, tick))
        {
            assert!(more.in_flight > fewer.in_flight && more.value > fewer.value);
            return Some([1, 2].map(|it| scope.affected.contains(rig.samples.endpoints.find(it))));
        }
    }
    None
}

#[test]
fn a_service_whose_latency_follows_the_limit_is_proven_full() {
    for seed in 0..20 {
        assert!(proven(seed, QUEUEING).is_some(), "seed {seed}");
    }
}

#[test]
fn a_service_that_is_only_slower_or_busier_is_not() {
    let laws: [Law; 3] = [
        |_, _| 0.1,
        |_, _| 0.8,
        |endpoint, _| [0.1, 2.0][endpoint as usize % 2],
    ];
    for (seed, law) in (0..30).zip(laws.into_iter().cycle()) {
        assert_eq!(proven(seed, law), None, "seed {seed}");
    }
}

#[test]
fn a_proof_leaves_out_the_endpoint_that_stayed_quick() {
    let law: Law = |endpoint, in_flight| match endpoint {
        1 => 0.1 * (in_flight / 8.0).max(1.0),
        _ => 0.1,
    };
    for seed in 0..20 {
        assert_eq!(proven(seed, law), Some([true, false]), "seed {seed}");
    }
}
