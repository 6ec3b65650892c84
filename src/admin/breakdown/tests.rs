use std::collections::BTreeMap;

use super::*;
use crate::admin::api::{Group, PoolBreakdown};
use crate::control::Reason;
use crate::degrade::{Position, Readings};
use crate::policy::Policy;
use crate::policy::testing::policy;
use crate::request::FixedAttributes;
use crate::store::{Secret, Store};
use crate::testing::{World, with_request};
use crate::time::MILLISECOND;

const STEP: Micros = 10 * MILLISECOND;

/// `#` in a name stands for a number that is new each time.
#[derive(Clone, Copy)]
struct Load {
    path: &'static str,
    caller: &'static str,
    host: &'static str,
    per_second: u64,
    millis: u64,
    /// `None` is shed.
    ending: Option<Ending>,
}

const SHOP: Load = Load {
    path: "/product/#",
    caller: "user-#",
    host: "10.0.0.1:80",
    per_second: 100,
    millis: 20,
    ending: Some(Ending::Served),
};
const SEARCH: Load = Load {
    path: "/search?q=#",
    host: "10.0.0.2:80",
    ..SHOP
};

/// Two workers and one pool.
struct Proxy {
    world: World,
    policy: Policy,
    workers: [Breakdown; 2],
    reason: Reason,
    in_flight: BTreeMap<(Micros, RequestId), Load>,
    last_id: RequestId,
    sampled: usize,
}

impl Proxy {
    fn new() -> Self {
        Self {
            world: World::default(),
            policy: policy("caller: [{header: x-caller, reveal: true}]"),
            workers: [(); 2].map(|()| Breakdown::new(&World::namespace())),
            reason: Reason::Calm,
            in_flight: BTreeMap::new(),
            last_id: 0,
            sampled: 0,
        }
    }

    fn run(&mut self, seconds: u64, loads: &[Load]) -> PoolBreakdown {
        for _ in 0..seconds * SECOND / STEP {
            self.world.now += STEP;
            let now = self.world.now;
            for load in loads {
                let sent_by = |time| time * load.per_second / SECOND;
                (sent_by(now - STEP)..sent_by(now)).for_each(|_| self.send(*load));
            }
            while let Some(entry) = self.in_flight.first_entry().filter(|it| it.key().0 <= now) {
                let ((_, id), load) = entry.remove_entry();
                let worker = &mut self.workers[id as usize % 2];
                worker.release(id, now, load.ending);
                worker.finish(
                    id,
                    &FixedAttributes::default().with(Attribute::UpstreamAddress, load.host),
                );
            }
            for worker in &mut self.workers {
                worker.share(&self.world.context(), |_| {
                    Some(view(&self.policy, self.reason))
                });
            }
        }
        report(
            &self.world.context(),
            &World::namespace(),
            &view(&self.policy, self.reason),
        )
    }

    fn send(&mut self, load: Load) {
        self.last_id += 1;
        let id = self.last_id;
        let [path, caller] = [load.path, load.caller].map(|it| it.replace('#', &id.to_string()));
        let (worker, cx) = (
            &mut self.workers[id as usize % 2],
            &mut self.world.context(),
        );
        let headers = [(":method", "GET"), (":path", &path), ("x-caller", &caller)];
        let is_sampled = with_request(&self.policy, &headers, |request| {
            worker.arrive(cx, id, (0, request.endpoint(Secret::default())), request)
        });
        self.sampled += usize::from(is_sampled);
        if load.ending.is_none() {
            return worker.shed(id);
        }
        worker.forward(id, cx.now);
        self.in_flight
            .insert((cx.now + load.millis * MILLISECOND, id), load);
    }
}

fn view(policy: &Policy, reason: Reason) -> PoolView<'_> {
    PoolView {
        name: "shop",
        policy: &policy.default_pool,
        readings: Readings {
            in_flight: 1,
            ..Readings::default()
        },
        position: Position::Auto,
        reason,
        is_unaffected: false,
    }
}

fn named(breakdown: &PoolBreakdown) -> Vec<&str> {
    breakdown
        .suspects
        .iter()
        .map(|it| it.name.as_str())
        .collect()
}

#[track_caller]
fn assert_near(value: impl Into<Option<f64>>, expected: f64) {
    let value = value.into().unwrap();
    assert!(
        (value / expected - 1.0).abs() < 0.2,
        "{value}, not {expected}"
    );
}

#[test]
fn figures_are_right_and_a_healthy_pool_has_no_suspect_however_uneven() {
    let report = Load {
        path: "/reports/#/pdf",
        caller: "batch",
        per_second: 5,
        millis: 2000,
        ..SHOP
    };
    let breakdown = Proxy::new().run(20, &[SHOP, report]);
    let [
        Group {
            name,
            slots,
            share,
            rate,
            latency_ms,
            calm_latency_ms,
            ..
        },
        second,
    ] = &breakdown.endpoints[..]
    else {
        panic!("{breakdown:#?}");
    };
    assert_eq!(
        [name, &second.name],
        ["GET /reports/*/pdf", "GET /product/*"]
    );
    assert_near(*slots, 10.0);
    assert_near(*share, 10.0 / 12.0);
    assert_near(*rate, 5.0);
    assert_near(*latency_ms, 2000.0);
    assert_near(*calm_latency_ms, 2000.0);
    assert_eq!(breakdown.callers[0].name, "header:batch");
    assert_eq!(named(&breakdown), [""; 0]);
}

#[test]
fn an_overload_of_everything_names_nobody_and_shows_who_is_shed() {
    let mut proxy = Proxy::new();
    proxy.run(10, &[SHOP, SEARCH]);
    proxy.reason = Reason::Recovering;
    let slow = |load| Load {
        millis: 200,
        ..load
    };
    let crawler = Load {
        caller: "crawler",
        ending: None,
        ..SHOP
    };
    let breakdown = proxy.run(60, &[slow(SHOP), slow(SEARCH), crawler]);
    assert_eq!(named(&breakdown), [""; 0]);
    assert_near(breakdown.endpoints[0].latency_ms, 200.0);
    assert_near(breakdown.endpoints[0].calm_latency_ms, 20.0);
    let crawler = breakdown
        .callers
        .iter()
        .find(|it| it.name == "header:crawler");
    assert_eq!(crawler.unwrap().shed_ratio, 1.0);
}

#[test]
fn an_endpoint_that_is_stuck_is_named_before_one_request_ends_and_for_minutes() {
    let stuck = Load {
        per_second: 5,
        millis: 30_000,
        ..SEARCH
    };
    let mut proxy = Proxy::new();
    proxy.run(
        10,
        &[
            SHOP,
            Load {
                millis: 20,
                ..stuck
            },
        ],
    );
    assert_eq!(named(&proxy.run(3, &[SHOP, stuck])), ["GET /search"]);
    let breakdown = proxy.run(
        300,
        &[
            SHOP,
            Load {
                host: SHOP.host,
                ..stuck
            },
        ],
    );
    assert_eq!(named(&breakdown), ["GET /search"]);
    assert_near(breakdown.endpoints[0].latency_ms, 30_000.0);
    assert_eq!(named(&proxy.run(90, &[SHOP])), [""; 0]);
    assert_eq!(named(&Proxy::new().run(3, &[SHOP, stuck])), ["GET /search"]);
}

#[test]
fn a_dear_caller_is_named_and_not_the_endpoints_that_it_makes_look_slow() {
    let cart = Load {
        path: "/cart",
        ..SHOP
    };
    let search = Load {
        host: SHOP.host,
        ..SEARCH
    };
    let dear = |load| Load {
        caller: "batch",
        per_second: 10,
        millis: 1500,
        ..load
    };
    for reason in [Reason::Calm, Reason::Recovering] {
        let mut proxy = Proxy::new();
        proxy.run(10, &[SHOP, search, cart]);
        proxy.reason = reason;
        let found = proxy.run(10, &[SHOP, search, cart, dear(SHOP), dear(search)]);
        assert_eq!(named(&found), ["header:batch"]);
        proxy.reason = Reason::Recovering;
        // With four fifths of its requests shed, it holds only half of the slot time.
        let served = |load| Load {
            per_second: 2,
            ..dear(load)
        };
        let shed = Load {
            per_second: 16,
            ending: None,
            ..dear(SHOP)
        };
        let found = proxy.run(
            30,
            &[SHOP, search, cart, served(SHOP), served(search), shed],
        );
        assert_near(found.callers[0].share, 0.5);
        assert_eq!(named(&found), ["header:batch"]);
    }
}

#[test]
fn a_slow_host_and_a_failing_one_are_named_and_the_healthy_one_is_not() {
    let slow = Load {
        host: "10.0.0.2:80",
        per_second: 10,
        millis: 400,
        ..SHOP
    };
    let failing = Load {
        host: "10.0.0.3:80",
        millis: 0,
        ending: Some(Ending::Failed),
        ..SHOP
    };
    let breakdown = Proxy::new().run(10, &[SHOP, slow, failing]);
    assert_eq!(named(&breakdown), ["10.0.0.2:80", "10.0.0.3:80"]);
    assert_eq!(
        breakdown.suspects[0].detail,
        "takes 400 ms, and the other hosts take 20 ms"
    );
}

#[test]
fn heavy_traffic_is_sampled_within_bounds_and_a_rare_dear_caller_still_stands_out() {
    let mut proxy = Proxy::new();
    proxy.reason = Reason::Slower;
    let flood = Load {
        per_second: 10_000,
        millis: 10,
        ..SHOP
    };
    let dear = Load {
        path: "/export",
        caller: "batch",
        per_second: 100,
        millis: 3000,
        ..SHOP
    };
    let breakdown = proxy.run(10, &[flood, dear]);
    assert_eq!(named(&breakdown), ["header:batch", "GET /export"]);
    assert_near(breakdown.endpoints[1].rate, 10_000.0);
    assert_near(breakdown.endpoints[0].slots, 280.0);
    assert!(proxy.sampled < 12_000, "{}", proxy.sampled);
    assert_eq!(breakdown.callers.len(), 5);
    let (_, record) = proxy.world.store.entries().remove(0);
    assert!(record.len() < 8 << 10, "{}", record.len());
}

#[test]
fn a_damaged_table_never_traps() {
    let (mut proxy, mut rng) = (Proxy::new(), fastrand::Rng::with_seed(5));
    for _ in 0..100 {
        proxy.run(1, &[SHOP, SEARCH]);
        let (key, mut bytes) = proxy.world.store.entries().remove(0);
        for _ in 0..200 {
            let at = rng.usize(..bytes.len());
            bytes[at] = [0xff, rng.u8(..)][rng.usize(..2)];
        }
        let version = proxy.world.store.read(&key).map(|(_, version)| version);
        proxy.world.store.write(&key, &bytes, version);
        assert!(proxy.run(0, &[]).endpoints.len() <= 5 + 6);
    }
}
