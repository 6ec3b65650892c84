use super::*;
use crate::membership::SILENCE_LIMIT;
use crate::store::Store;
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
        timeouts: PerClass([60 * SECOND; 4]),
        service_time: 100 * MILLISECOND,
        standing_after: Micros::MAX,
        ..Limits::default()
    }
}

fn request(request: RequestId) -> Waiter {
    Waiter {
        request,
        class: Class::Normal,
        flow: flow(0),
        cohort: 0,
        is_retry: false,
        since: 0,
        deadline: None,
        bytes: 0,
    }
}

fn flow(caller: u32) -> Flow {
    Flow {
        caller,
        endpoint: 2,
        weight: Flow::USUAL_WEIGHT,
    }
}

fn from(caller: u32, id: RequestId) -> Waiter {
    Waiter {
        flow: flow(caller),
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

    /// Charges `caller` for holding a slot on one worker for a fifth of a second.
    fn charge(&mut self, worker: usize, caller: u32) {
        let gate = &mut self.gates[worker];
        gate.renew(&mut self.world.context(), gate.me, None);
        gate.start_charging(flow(caller));
        self.world.now += 200 * MILLISECOND;
        gate.renew(&mut self.world.context(), gate.me, None);
        gate.stop_charging(flow(caller));
        self.tick(0);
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
fn a_queue_that_stands_goes_by_cohort_and_then_newest_first() {
    let mut proxy = Proxy::full(Limits {
        standing_after: 50 * MILLISECOND,
        ..limits(1, 10)
    });
    proxy.arrive_in_turn((1..=6).map(request));
    proxy.release_oldest();
    assert_eq!(proxy.admitted[1].0, 1);
    proxy.arrive(
        0,
        Waiter {
            cohort: u32::MAX / 2,
            ..request(7)
        },
    );
    proxy.tick(60 * MILLISECOND);
    assert_eq!(proxy.drain(), [6, 5, 4, 3, 2, 7]);
}

#[test]
fn slot_time_on_one_worker_puts_a_caller_behind_on_all() {
    let mut proxy = Proxy::full(limits(1, 200));
    proxy.arrive_in_turn((100..108).map(|id| from(7, id)));
    proxy.charge(0, 7);
    proxy.arrive(2, from(8, 1));
    assert_eq!(proxy.drain()[0], 1);
}

#[test]
fn callers_take_turns_in_a_burst_before_any_is_charged() {
    let mut proxy = Proxy::full(limits(1, 200));
    [from(7, 1), from(7, 2), from(7, 3), from(8, 4), from(8, 5)]
        .into_iter()
        .for_each(|it| proxy.arrive(1, it));
    assert_eq!(proxy.drain(), [1, 4, 2, 5, 3]);
}

#[test]
fn a_full_queue_drops_the_lowest_class_then_the_heaviest_caller_then_the_arrival() {
    let mut proxy = Proxy::full(limits(1, 4));
    proxy.arrive_in_turn([of(Class::Background, 1), from(7, 2), from(7, 3), from(7, 4)]);
    proxy.arrive(1, from(7, 5));
    proxy.arrive(2, from(7, 6));
    proxy.charge(0, 7);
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
fn requests_past_the_byte_limit_are_dropped_from_the_lowest_class() {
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
        proxy.arrive_in_turn((1..8).map(|id| from(rng.u32(..3), id)));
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
