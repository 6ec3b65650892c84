use super::*;
use crate::store::{SILENCE_LIMIT, Store};
use crate::testing::World;
use crate::time::MILLISECOND;

/// A pool as several workers use it. Wakes arrive at once, except at a stalled worker.
struct Proxy {
    world: World,
    gates: Vec<Gate>,
    stalled: Option<usize>,
    /// Each admitted request, with its worker.
    admitted: Vec<(RequestId, usize)>,
    released: usize,
    refused: Vec<(RequestId, ShedReason)>,
}

fn limits(limit: u32, queue_size: u32) -> Limits {
    Limits {
        limit,
        ordinary_limit: limit,
        max: limit,
        watched_from: u32::MAX,
        may_refuse: 1,
        queue_size,
        queue_bytes: 1_000,
        queue_timeout: 60 * SECOND,
        critical_timeout: 60 * SECOND,
        standing_after: Micros::MAX,
        ..Limits::default()
    }
}

fn request(request: RequestId) -> Waiter {
    Waiter {
        request,
        class: Class::Normal,
        caller: 0,
        endpoint: 0,
        is_retry: false,
        since: 0,
        deadline: None,
        bytes: 0,
    }
}

fn from(caller: u64, id: RequestId) -> Waiter {
    Waiter {
        caller,
        ..request(id)
    }
}

fn of(class: Class, id: RequestId) -> Waiter {
    Waiter {
        class,
        ..request(id)
    }
}

impl Proxy {
    fn new(limits: Limits) -> Self {
        let mut world = World::default();
        let gates = (0..4).map(|mailbox| {
            let me = Member {
                id: mailbox + 1,
                mailbox,
            };
            let mut gate = Gate::new("gate".into(), Topic::Pool(0), me);
            gate.renew(&mut world.context(), me, Some(limits));
            gate
        });
        Self {
            gates: gates.collect(),
            world,
            stalled: None,
            admitted: Vec::new(),
            released: 0,
            refused: Vec::new(),
        }
    }

    /// One slot, taken by request 0.
    fn full(limits: Limits) -> Self {
        let mut proxy = Self::new(limits);
        proxy.arrive(0, request(0));
        proxy
    }

    fn arrive(&mut self, worker: usize, waiter: Waiter) {
        self.world.now += 1;
        let (gate, cx) = (&mut self.gates[worker], &mut self.world.context());
        let waiter = Waiter {
            since: cx.now,
            ..waiter
        };
        if gate.try_enter(cx, waiter.class) {
            self.record(worker, waiter.request, Ok(()));
        } else if let ControlFlow::Break(verdict) = gate.wait(cx, waiter) {
            self.record(worker, waiter.request, verdict);
        }
        self.deliver();
    }

    fn arrive_in_turn(&mut self, waiters: impl IntoIterator<Item = Waiter>) {
        for (waiter, worker) in waiters.into_iter().zip((0..4).cycle()) {
            self.arrive(worker, waiter);
        }
    }

    fn release_oldest(&mut self) {
        let (_, worker) = self.admitted[self.released];
        self.released += 1;
        self.gates[worker].release(&mut self.world.context());
        self.deliver();
    }

    /// Serves everything, and returns the order in which waiters were admitted.
    fn drain(&mut self) -> Vec<RequestId> {
        let before = self.admitted.len();
        while self.released < self.admitted.len() {
            self.release_oldest();
        }
        self.admitted[before..].iter().map(|(id, _)| *id).collect()
    }

    fn tick(&mut self, after: Micros) {
        self.world.now += after;
        for worker in (0..4).filter(|&worker| Some(worker) != self.stalled) {
            self.gates[worker].settle(&mut self.world.context());
        }
        self.deliver();
    }

    fn deliver(&mut self) {
        while let Some(Effect::Wake { mailbox, .. }) = self.world.effects.pop() {
            let gate = self.gates.get_mut(mailbox as usize);
            if let Some(gate) = gate.filter(|_| Some(mailbox as usize) != self.stalled) {
                gate.settle(&mut self.world.context());
            }
        }
        for worker in 0..4 {
            while let Some((id, verdict)) = self.gates[worker].next_verdict() {
                self.record(worker, id, verdict);
            }
        }
    }

    fn record(&mut self, worker: usize, id: RequestId, verdict: Verdict) {
        match verdict {
            Ok(()) => self.admitted.push((id, worker)),
            Err(reason) => self.refused.push((id, reason)),
        }
    }
}

#[test]
fn spare_slots_on_other_workers_refuse_nobody() {
    let mut proxy = Proxy::new(Limits {
        ordinary_limit: 160,
        ..limits(200, 0)
    });
    proxy.arrive_in_turn((0..4).map(request));
    assert!(
        proxy
            .gates
            .iter()
            .all(|gate| gate.has_spare(proxy.world.now))
    );
    (4..180).for_each(|id| proxy.arrive(0, request(id)));
    assert_eq!(proxy.admitted.len(), 160);
    proxy.arrive_in_turn((180..240).map(|id| of(Class::Critical, id)));
    assert_eq!(proxy.admitted.len(), 200);
    assert_eq!(proxy.refused.len(), 40);
    assert!(
        proxy
            .refused
            .iter()
            .all(|(_, reason)| *reason == ShedReason::Limit)
    );
}

#[test]
fn every_worker_sees_the_true_count_one_request_before_it_must_be_exact() {
    for exact_by in 2..40 {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut proxy = Proxy::new(Limits {
                watched_from: exact_by,
                ..limits(100, 0)
            });
            (1..exact_by).for_each(|id| proxy.arrive(rng.usize(..4), request(id)));
            for gate in &mut proxy.gates {
                gate.look(&proxy.world.context());
                assert_eq!(gate.snapshot().in_flight, exact_by - 1, "seed {seed}");
            }
        }
    }
}

#[test]
fn far_from_the_limit_requests_leave_the_record_alone() {
    let mut proxy = Proxy::full(limits(100, 10));
    let before = proxy.world.store.entries();
    for id in 1..50 {
        proxy.arrive(0, request(id));
        proxy.release_oldest();
    }
    assert_eq!(proxy.admitted.len(), 50);
    assert_eq!(proxy.world.store.entries(), before);
}

#[test]
fn classes_go_in_order_then_first_attempts_then_the_oldest() {
    let mut proxy = Proxy::full(limits(1, 10));
    proxy.arrive_in_turn([
        of(Class::Background, 1),
        Waiter {
            is_retry: true,
            ..request(2)
        },
        request(3),
        of(Class::Degraded, 4),
        request(5),
        of(Class::Critical, 6),
    ]);
    assert_eq!(proxy.drain(), [6, 3, 5, 2, 4, 1]);
}

#[test]
fn a_queue_that_stands_goes_newest_first() {
    let mut proxy = Proxy::full(Limits {
        standing_after: 50 * MILLISECOND,
        ..limits(1, 10)
    });
    proxy.arrive_in_turn((1..=6).map(request));
    proxy.release_oldest();
    assert_eq!(proxy.admitted[1].0, 1);
    proxy.tick(60 * MILLISECOND);
    assert_eq!(proxy.drain(), [6, 5, 4, 3, 2]);
}

#[test]
fn a_caller_on_every_worker_gets_no_more_than_a_caller_on_one() {
    let mut proxy = Proxy::full(limits(1, 200));
    proxy.arrive_in_turn((100..180).map(|id| from(7, id)));
    (1..=20).for_each(|id| proxy.arrive(2, from(8, id)));
    let order = proxy.drain();
    assert_eq!(order[..40].iter().filter(|&&id| id < 100).count(), 20);
}

#[test]
fn a_full_queue_drops_the_lowest_class_then_the_heaviest_caller_then_the_arrival() {
    let mut proxy = Proxy::full(limits(1, 4));
    proxy.arrive_in_turn([of(Class::Background, 1), from(7, 2), from(7, 3), from(7, 4)]);
    proxy.arrive(1, from(7, 5));
    proxy.arrive(2, from(7, 6));
    proxy.arrive(0, from(8, 7));
    let [lowest, arrival, (heaviest, reason)] = proxy.refused[..] else {
        panic!("{:?}", proxy.refused);
    };
    assert_eq!(
        (lowest, arrival),
        ((1, ShedReason::Evicted), (6, ShedReason::QueueFull))
    );
    assert!((2..=5).contains(&heaviest) && reason == ShedReason::Evicted);
}

#[test]
fn bodies_past_the_byte_limit_are_dropped_from_the_lowest_class() {
    let mut proxy = Proxy::full(limits(1, 10));
    let upload = |class, id| Waiter {
        bytes: 600,
        ..of(class, id)
    };
    proxy.arrive_in_turn([
        upload(Class::Normal, 1),
        upload(Class::Normal, 2),
        request(3),
        upload(Class::Critical, 4),
    ]);
    assert_eq!(
        proxy.refused,
        [(2, ShedReason::QueueBytes), (1, ShedReason::QueueBytes)]
    );
    assert_eq!(proxy.drain(), [4, 3]);
}

#[test]
fn an_expired_waiter_gets_no_slot_even_before_the_next_tick() {
    let mut proxy = Proxy::full(limits(1, 10));
    proxy.arrive(1, request(1));
    proxy.world.now += 59 * SECOND;
    proxy.tick(0);
    let deadline = Some(proxy.world.now + SECOND);
    proxy.arrive(
        2,
        Waiter {
            deadline,
            ..request(2)
        },
    );
    proxy.world.now += 2 * SECOND;
    assert!(proxy.drain().is_empty());
    assert_eq!(
        proxy.refused,
        [(1, ShedReason::QueueTimeout), (2, ShedReason::Deadline)]
    );
}

#[test]
fn a_stalled_worker_loses_its_grant_at_once_and_its_slots_in_seconds() {
    let mut proxy = Proxy::full(limits(2, 10));
    proxy.arrive(3, request(1));
    proxy.arrive(3, of(Class::Critical, 2));
    proxy.arrive_in_turn([request(3), request(4)]);
    proxy.stalled = Some(3);
    proxy.release_oldest();
    proxy.tick(300 * MILLISECOND);
    assert_eq!(proxy.admitted[2..], [(3, 0)]);
    proxy.tick(SILENCE_LIMIT / 2);
    assert_eq!(proxy.admitted.len(), 3);
    proxy.tick(SILENCE_LIMIT / 2);
    assert_eq!(proxy.admitted[3..], [(4, 1)]);
}

#[test]
fn a_policy_that_has_not_heard_of_its_successor_cannot_undo_the_new_limit() {
    let mut proxy = Proxy::new(limits(5, 10));
    let set_at = proxy.world.now;
    for (worker, policy, epoch, limit) in [(0, 8, 3, 1), (1, 7, 2, 2)] {
        let offer = Limits {
            policy,
            epoch,
            set_at,
            ..limits(limit, 10)
        };
        let gate = &mut proxy.gates[worker];
        gate.renew(&mut proxy.world.context(), gate.me, Some(offer));
    }
    proxy.arrive_in_turn((0..4).map(request));
    assert_eq!(proxy.admitted.len(), 1);
}

#[test]
fn a_damaged_record_heals() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut proxy = Proxy::full(limits(1, 10));
        proxy.arrive_in_turn((1..8).map(|id| from(rng.u64(..3), id)));
        let (mut bytes, version) = proxy.world.store.read("gate").unwrap();
        for _ in 0..rng.usize(..200) {
            let index = rng.usize(..bytes.len());
            bytes[index] = rng.choice([0, 1, 255]).unwrap();
        }
        proxy.world.store.write("gate", &bytes, Some(version));
        let offer = Some(limits(1, 10));
        let me = proxy.gates[0].me;
        proxy.gates[0].renew(&mut proxy.world.context(), me, offer);
        for _ in 0..70 {
            proxy.tick(SECOND);
            proxy.drain();
        }
        assert_eq!(proxy.admitted.len() + proxy.refused.len(), 8, "seed {seed}");
        assert_eq!(proxy.gates[0].snapshot().in_flight, 0, "seed {seed}");
    }
}
