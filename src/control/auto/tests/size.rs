use super::super::sample::Reading;
use super::super::size::Sizing;
use super::*;

/// The mean limit in the last 5 s of each law, which lasts 15 s. It begins at 96.
fn limits<const LAWS: usize>(seed: u64, laws: [Law; LAWS]) -> [f64; LAWS] {
    let (mut rig, all) = (Rig::after_calm(seed, 1), EndpointSet::ALL);
    for _ in 0..300 {
        rig.play(96.0, laws[0]);
    }
    let (samples, mut sizing) = (&rig.samples, Box::new(Sizing::zeroed()));
    let latencies = samples.cohort.slowdowns(&samples.endpoints, all, rig.now);
    let reading = Reading::of(&latencies, 96.0).unwrap();
    sizing.start(&rig.p, samples, all, reading, 96.0);
    laws.map(|law| {
        let limits = (0..1_500).map(|_| {
            let limit = rig.with_tick(|samples, tick| {
                if sizing.step(samples, all, tick).is_some() {
                    sizing.next_round(&mut samples.cohort, tick, |_| None);
                }
                sizing.slots(tick)
            });
            rig.play(limit, law);
            limit
        });
        limits.skip(1_000).sum::<f64>() / 500.0
    })
}

#[test]
fn the_limit_settles_between_the_knee_and_twice_it() {
    let thrashing: Law = |_, in_flight| 0.1 * (in_flight / 16.0).max(1.0).powf(1.4);
    for (seed, law) in (0..6).zip([QUEUEING, thrashing].into_iter().cycle()) {
        let [limit] = limits(seed, [law]);
        assert!((15.0..32.0).contains(&limit), "{limit} with seed {seed}");
    }
}

#[test]
fn the_limit_more_than_doubles_once_the_knee_has_tripled() {
    let grown: Law = |_, in_flight| 0.1 * (in_flight / 48.0).max(1.0);
    for seed in 0..3 {
        let [.., limit] = limits(seed, [QUEUEING, grown, grown]);
        assert!((32.0..96.0).contains(&limit), "{limit} with seed {seed}");
    }
}
