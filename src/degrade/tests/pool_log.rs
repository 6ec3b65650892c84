use super::*;
use crate::control::Measurement;
use crate::time::MINUTE;

const FULL: Reason = Reason::LatencyFollows {
    more: Measurement {
        in_flight: 40.0,
        value: 0.084,
    },
    fewer: Measurement {
        in_flight: 20.0,
        value: 0.040,
    },
};

/// A proxy with two workers, both of which see the pools `a` and `b`.
struct Workers(Proxy, SwitchTable);

impl Workers {
    fn new() -> Self {
        let mut proxy = Proxy::new(json!({"brownout": false}));
        (proxy.a.in_flight, proxy.a.limit, proxy.a.queue_depth) = (20, 20, 7);
        let other = SwitchTable::new(&World::namespace(), &proxy.policy);
        Self(proxy, other)
    }

    fn stay(&mut self, reason: Reason, span: Micros) {
        let Self(proxy, other) = self;
        for _ in 0..span / STEP {
            proxy.world.now += STEP;
            let [pool, _] = views(&proxy.policy, proxy.a, proxy.b);
            for table in [&mut proxy.table, &mut *other] {
                table.log_pool(&mut proxy.world.context(), &PoolView { reason, ..pool });
            }
        }
    }
}

#[test]
fn a_proof_and_its_end_are_logged_once_with_the_evidence_and_tests_never() {
    let mut workers = Workers::new();
    for _ in 0..100 {
        workers.stay(Reason::Slower, SECOND);
        workers.stay(Reason::HasRoom, SECOND);
    }
    workers.stay(FULL, 3 * STEP);
    workers.stay(Reason::HasRoom, SECOND);
    assert_eq!(workers.0.world.store.entries(), []);
    workers.stay(FULL, MINUTE);
    workers.stay(Reason::HasRoom, STEP);
    workers.stay(Reason::LimitReached, 5 * SECOND);
    workers.stay(FULL, MINUTE);
    workers.stay(Reason::DemandMet, MINUTE);
    assert_eq!(
        workers.0.world.log(),
        [
            "pools/a: open -> full by spillway: \"like requests took 84 ms with 40 in flight, and \
             40 ms with 20; 20 in flight at a limit of 20, 7 waiting\"",
            "pools/a: full -> open by spillway: \"demand is met again; 20 in flight\"",
        ]
    );
}

#[test]
fn a_flapping_pool_is_damped_ends_on_the_truth_and_pushes_no_other_entry_out() {
    let mut workers = Workers::new();
    workers
        .0
        .write(Target::Shed, Position::Background, Some(SECOND));
    workers.0.run(2 * SECOND);
    let flap = |workers: &mut Workers, span| {
        for _ in 0..span / (2 * SECOND) {
            workers.stay(Reason::DemandMet, SECOND);
            workers.stay(FULL, SECOND);
        }
    };
    flap(&mut workers, MINUTE);
    assert!(workers.0.audit_trail().len() <= 2 + 6);
    flap(&mut workers, 120 * MINUTE);
    workers.stay(Reason::Collapsed, MINUTE);
    let changes = workers.0.changes();
    assert_eq!(changes[..2], ["shed background", "shed none"]);
    assert_eq!((changes.len(), &*changes[201]), (202, "pools/a draining"));
}

#[test]
fn a_fixed_limit_is_full_from_when_it_sheds_until_nothing_waits() {
    let mut workers = Workers::new();
    for (waiting, shed_ratio, changes) in [(7, 0.0, 0), (7, 0.3, 1), (50, 0.0, 1), (0, 0.0, 2)] {
        let load = &mut workers.0.a;
        (
            load.queue_depth,
            load.health.shed_ratio,
            load.health.arrived,
        ) = (waiting, shed_ratio, 100.0);
        workers.stay(Reason::SetByPolicy, 2 * SECOND);
        assert_eq!(workers.0.changes().len(), changes);
    }
}
