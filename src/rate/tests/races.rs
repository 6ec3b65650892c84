use std::cell::{Cell, RefCell};

use super::{ALGORITHMS, Guard};
use crate::Context;
use crate::store::{MemoryStore, Store, Version};
use crate::testing::World;

/// Counts accesses, and lets another worker act before each write.
struct Watched<'a> {
    store: &'a MemoryStore,
    reads: Cell<u32>,
    writes: Cell<u32>,
    rival: RefCell<Box<dyn FnMut() + 'a>>,
}

impl<'a> Watched<'a> {
    fn new(store: &'a MemoryStore, rival: impl FnMut() + 'a) -> Self {
        Self {
            store,
            reads: Cell::new(0),
            writes: Cell::new(0),
            rival: RefCell::new(Box::new(rival)),
        }
    }
}

impl Store for Watched<'_> {
    fn read(&self, key: &str) -> Option<(Vec<u8>, Version)> {
        self.reads.update(|reads| reads + 1);
        self.store.read(key)
    }

    fn write(&self, key: &str, value: &[u8], expected: Option<Version>) -> bool {
        self.writes.update(|writes| writes + 1);
        self.rival.borrow_mut()();
        self.store.write(key, value, expected)
    }
}

fn passes(guard: &mut Guard, store: &dyn Store, caller: &str) -> bool {
    let mut world = World::default();
    let mut cx = Context {
        store,
        ..world.context()
    };
    guard.charge(&mut cx, &[("x-caller", caller)]).is_ok()
}

#[test]
fn a_rule_costs_one_read_and_one_write_and_a_refusal_no_write() {
    for algorithm in ALGORITHMS {
        let (mut guard, store) = (Guard::admitting(1, algorithm, ""), MemoryStore::default());
        let watched = Watched::new(&store, || {});
        for expected in [(true, 1, 1), (false, 1, 0)] {
            let passed = passes(&mut guard, &watched, "a");
            assert_eq!(
                (passed, watched.reads.take(), watched.writes.take()),
                expected
            );
        }
    }
}

#[test]
fn racing_workers_admit_exactly_the_limit() {
    for algorithm in ALGORITHMS {
        let [mut ours, mut theirs] = [(); 2].map(|()| Guard::admitting(100, algorithm, ""));
        let (store, passed) = (MemoryStore::default(), Cell::new(0));
        let count = |passes: bool| passed.update(|passed| passed + u32::from(passes));
        let mut rng = fastrand::Rng::with_seed(3);
        let watched = Watched::new(&store, || {
            count(rng.bool() && passes(&mut theirs, &store, "a"))
        });
        for _ in 0..200 {
            count(passes(&mut ours, &watched, "a"));
        }
        assert_eq!(passed.get(), 100, "{algorithm}");
    }
}

#[test]
fn losing_the_last_of_one_rule_undoes_the_others() {
    let own = "{name: own, limit: 1, period: 1m}";
    let site = "{name: site, per: [], limit: 1, period: 1m}";
    for rules in [[own, site], [site, own]] {
        let policy = format!("rate_limits: [{}]", rules.join(", "));
        let (mut theirs, store) = (Guard::new(&policy), MemoryStore::default());
        let watched = Watched::new(&store, || _ = passes(&mut theirs, &store, "b"));
        assert!(!passes(&mut Guard::new(&policy), &watched, "a"));
        let mut own_alone = Guard::new(&format!("rate_limits: [{own}]"));
        assert!(passes(&mut own_alone, &store, "a"));
        assert!(!passes(&mut own_alone, &store, "b"));
    }
}

#[test]
fn rules_that_share_a_set_are_both_charged() {
    let mut guard = Guard::new(
        "rate_table: {size: 1}\nrate_limits: [{name: one, limit: 5}, {name: two, limit: 3}]",
    );
    let mut world = World::default();
    for expected in [[4, 2], [3, 1], [2, 0]] {
        let receipt = guard.call(&mut world, "a").unwrap();
        assert!(
            receipt
                .statuses()
                .map(|status| status.remaining)
                .eq(expected)
        );
    }
}

#[test]
fn losing_every_race_refuses() {
    let [mut ours, mut theirs] = [(); 2].map(|()| Guard::of_rule("limit: 100000"));
    let store = MemoryStore::default();
    let watched = Watched::new(&store, || assert!(passes(&mut theirs, &store, "a")));
    assert!(!passes(&mut ours, &watched, "a"));
}

#[test]
fn a_worker_whose_clock_reading_is_old_still_gets_the_last_token() {
    for algorithm in ALGORITHMS {
        let (mut guard, mut world) = (Guard::admitting(2, algorithm, ""), World::default());
        guard.call(&mut world, "a").unwrap();
        world.now -= 5_000;
        assert_eq!(
            guard.passed(&mut world, &[("x-caller", "a")], 3),
            1,
            "{algorithm}"
        );
    }
}
