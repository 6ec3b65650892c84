use std::collections::VecDeque;
use std::rc::Rc;

use prost::Message;

use super::reply::{FleetWindow, QuotaReply, ServiceFault};
use super::wire::{self, Pair, RateLimitRequest, RateLimitResponse};
use super::{QuotaVerdict, Quotas, faults};
use crate::rate::tests::{Guard, Headers, take_count, with_request};
use crate::store::{Namespace, Secret};
use crate::testing::World;
use crate::time::{MILLISECOND, MINUTE, SECOND};
use crate::{Call, CallId, CallReply, Effect, RequestId};

const A: Headers = &[("x-caller", "a")];
const API: &str = "{name: api, scope: fleet, limit: 1000}";

/// One worker, and the calls that it has under way.
struct Proxy {
    guard: Guard,
    quotas: Quotas,
    world: World,
    calls: VecDeque<(u64, RateLimitRequest)>,
    log: Vec<String>,
}

fn namespace() -> Namespace {
    Namespace::new("shop")
}

fn answered(body: impl Into<Vec<u8>>) -> CallReply {
    let body = body.into();
    CallReply::Answered { status: 0, body }
}

fn reply(overall_code: i32, headers: &[(&str, &str)]) -> CallReply {
    let headers = headers.iter().map(|&(name, value)| Pair::new(name, value));
    let response_headers_to_add = headers.collect();
    answered(
        RateLimitResponse {
            overall_code,
            response_headers_to_add,
            statuses: Vec::new(),
        }
        .encode_to_vec(),
    )
}

impl Proxy {
    fn new(policy: &str, secret: Secret) -> Self {
        let service = "fleet: {rate_limit_service: {cluster: rls, domain: shop}}";
        let (guard, mut world) = (
            Guard::new(&format!("{service}\n{policy}")),
            World::default(),
        );
        let quotas = Quotas::new(
            &mut world.context(),
            &namespace(),
            secret,
            &Rc::new(guard.policy.clone()),
        );
        Self {
            guard,
            quotas: quotas.unwrap(),
            world,
            calls: VecDeque::new(),
            log: Vec::new(),
        }
    }

    fn of(rules: &str) -> Self {
        Self::new(&format!("rate_limits: [{rules}]"), Secret::default())
    }

    fn request(&mut self, id: RequestId, headers: Headers) -> Option<QuotaVerdict> {
        let verdict = with_request(&self.guard.policy, headers, |request| {
            self.quotas.charge(&mut self.world.context(), id, request)
        });
        self.collect_effects();
        verdict
    }

    /// Answers the oldest call, and returns who passed or was refused by that.
    fn answer(&mut self, reply: &CallReply) -> Vec<(RequestId, bool)> {
        let (call, _) = self.calls.pop_front().unwrap();
        let verdicts = self.quotas.on_reply(
            &mut self.world.context(),
            &mut self.guard.limiter,
            call,
            reply,
        );
        self.collect_effects();
        verdicts
            .iter()
            .map(|(id, verdict)| (*id, verdict.is_ok()))
            .collect()
    }

    fn collect_effects(&mut self) {
        for effect in self.world.effects.drain(..) {
            match effect {
                Effect::Call(CallId::Quota(call), Call::Grpc { message, .. }) => {
                    self.calls
                        .push_back((call, RateLimitRequest::decode(&message[..]).unwrap()));
                }
                Effect::Log(_, line) => self.log.push(line),
                other => panic!("{other:?}"),
            }
        }
    }
}

/// The bytes follow the field numbers in Envoy's `rls.proto`, not the messages declared here.
#[test]
fn the_statuses_of_envoyproxy_are_read() {
    let read = |code: u8, status: &[u8]| {
        QuotaReply::read(&answered(
            [
                &[0x08, code, 0x12, 2 + status.len() as u8, 0x08, code],
                status,
            ]
            .concat(),
        ))
    };
    let hundred_a_minute = [0x12, 4, 0x08, 100, 0x10, 2];
    let window = |remaining| {
        Some(FleetWindow {
            limit: 100,
            period: MINUTE,
            remaining,
            resets_within: 7 * SECOND,
        })
    };
    let (forty_left, seven_seconds) = ([0x18, 40], [0x22, 2, 0x08, 7]);

    let granted = read(
        1,
        &[&hundred_a_minute[..], &forty_left, &seven_seconds].concat(),
    );
    assert_eq!(
        granted,
        Ok(QuotaReply {
            granted: true,
            window: window(40)
        })
    );
    let refused = read(2, &[&hundred_a_minute[..], &seven_seconds].concat());
    assert_eq!(
        refused,
        Ok(QuotaReply {
            granted: false,
            window: window(0)
        })
    );
    let unlimited = read(1, &[0x18, 0xff, 0xff, 0xff, 0xff, 0x0f]);
    assert_eq!(
        unlimited,
        Ok(QuotaReply {
            granted: true,
            window: None
        })
    );
    assert_eq!(read(1, &[]), Err(ServiceFault::NoLimit));
}

#[test]
fn the_headers_of_limitador_are_read() {
    let headers = [
        (
            "X-RateLimit-Limit",
            r#"100, 100;w=60;name="api", 9000;w=3600"#,
        ),
        ("X-RateLimit-Remaining", "40"),
        ("X-RateLimit-Reset", "6"),
    ];
    let window = FleetWindow {
        limit: 100,
        period: MINUTE,
        remaining: 40,
        resets_within: 7 * SECOND,
    };
    assert_eq!(
        QuotaReply::read(&reply(wire::OK, &headers)).unwrap().window,
        Some(window)
    );
    assert_eq!(
        QuotaReply::read(&reply(wire::OK, &headers[..2]))
            .unwrap()
            .window,
        None
    );
    assert_eq!(
        QuotaReply::read(&reply(0, &[])),
        Err(ServiceFault::Unreadable)
    );
}

#[test]
fn every_proxy_sends_the_same_descriptor_and_the_cost() {
    let sent = |rule, secret| {
        let mut proxy = Proxy::new(&format!("rate_limits: [{rule}]"), Secret([secret; 2]));
        proxy.request(1, A);
        proxy.calls.pop_front().unwrap().1
    };
    let request = sent(API, 1);
    assert_eq!(request, sent(API, 2));
    let [rule, key] = &request.descriptors[0].entries[..] else {
        panic!("{request:?}")
    };
    assert_eq!(
        (&*request.domain, rule, &*key.key),
        ("shop", &Pair::new("rule", "api"), "key")
    );

    let shared = sent("{name: site, scope: fleet, per: [], limit: 9, cost: 3}", 1);
    assert_eq!(shared.descriptors[0].entries, [Pair::new("rule", "site")]);
    assert_eq!(shared.hits_addend, 3);
}

#[test]
fn a_refusal_is_remembered_but_not_for_long() {
    let mut proxy = Proxy::of(API);
    assert!(proxy.request(1, A).is_none() && proxy.request(2, A).is_none());
    assert_eq!(
        proxy.answer(&reply(wire::OVER_LIMIT, &[])),
        [(1, false), (2, false)]
    );
    assert!(proxy.request(3, A).unwrap().is_err());
    assert!(proxy.calls.is_empty());

    proxy.world.now += SECOND;
    assert!(proxy.request(4, A).is_none());
    assert_eq!(proxy.answer(&reply(wire::OK, &[])), [(4, true)]);
}

#[test]
fn hits_go_back_to_one_rule_when_the_next_refuses() {
    let mut proxy = Proxy::of(&format!(
        "{API}, {{name: dear, scope: fleet, limit: 9, match: {{path: /dear}}}}"
    ));
    proxy.request(1, &[A[0], (":path", "/dear")]);
    assert_eq!(proxy.answer(&reply(wire::OK, &[])), []);
    assert_eq!(proxy.answer(&reply(wire::OVER_LIMIT, &[])), [(1, false)]);
    assert!(proxy.request(2, A).unwrap().is_ok());
}

/// Passes one request that is estimated at 100, and settles it. The service counts against `left`
/// as Limitador does: it grants a batch whole, or counts none of it.
fn spend(proxy: &mut Proxy, left: &mut u32, cost: u32) -> bool {
    let mut serve = |proxy: &mut Proxy| {
        let mut verdict = None;
        while let Some((call, request)) = proxy.calls.pop_front() {
            let rest = left.checked_sub(request.hits_addend);
            *left = rest.unwrap_or(*left);
            let reply = reply(rest.map_or(wire::OVER_LIMIT, |_| wire::OK), &[]);
            let (cx, limiter) = (&mut proxy.world.context(), &mut proxy.guard.limiter);
            verdict = verdict.or(proxy.quotas.on_reply(cx, limiter, call, &reply).pop());
            proxy.collect_effects();
        }
        verdict.map(|(_, verdict)| verdict)
    };
    let at_once = proxy.request(1, A);
    let Ok(mut receipt) = at_once.or(serve(proxy)).unwrap() else {
        return false;
    };
    proxy
        .quotas
        .settle(&mut proxy.world.context(), &mut receipt, 0, cost);
    proxy.collect_effects();
    serve(proxy);
    true
}

fn metered(mode: &str) -> Proxy {
    let cost = "{response_header: x-cost, estimate: 100}";
    Proxy::of(&format!(
        "{{name: api, scope: fleet, mode: {mode}, limit: 9000, cost: {cost}}}"
    ))
}

#[test]
fn a_cost_above_the_estimate_reaches_the_service_without_another_request() {
    for (mode, cost) in [("enforce", 101), ("enforce", 4_321), ("observe", 4_321)] {
        let mut left = 10_000;
        assert!(spend(&mut metered(mode), &mut left, cost));
        assert_eq!(left, 10_000 - cost);
    }
}

#[test]
fn a_cost_below_the_estimate_leaves_hits_for_later_requests() {
    let (mut proxy, mut left) = (metered("enforce"), 1_000);
    let served = (0..200)
        .filter(|_| spend(&mut proxy, &mut left, 10))
        .count();
    assert_eq!((served, left), (91, 0));
}

#[test]
fn a_debt_uses_up_the_window_and_the_next_window_repays_the_rest() {
    let (mut proxy, mut left) = (metered("enforce"), 5_000);
    assert!(spend(&mut proxy, &mut left, 8_000));
    assert!(left < 100, "{left}");
    assert!(!spend(&mut proxy, &mut left, 100));

    proxy.world.now += 2 * SECOND;
    left += 5_000;
    assert!(spend(&mut proxy, &mut left, 100));
    assert!((1_800..=1_900).contains(&left), "{left}");
}

#[test]
fn an_observed_rule_never_waits_yet_is_charged_and_reports() {
    let mut proxy = Proxy::of("{name: api, scope: fleet, mode: observe, limit: 9}");
    for (code, observed) in [
        (wire::OK, None),
        (wire::OVER_LIMIT, None),
        (wire::OVER_LIMIT, Some(0)),
    ] {
        assert_eq!(proxy.request(1, A).unwrap().unwrap().observed, observed);
        assert_eq!(proxy.answer(&reply(code, &[])), []);
        proxy.world.now += 500 * MILLISECOND;
    }
}

#[test]
fn a_failing_service_is_tested_by_one_request_at_a_time_and_logged_once() {
    let mut proxy = Proxy::of(API);
    proxy.request(0, A);
    proxy.answer(&CallReply::Failed);
    let mut waited = 0;
    for id in 1..1_000 {
        proxy.world.now += 10 * MILLISECOND;
        if proxy.request(id, A).is_none() {
            assert!(proxy.request(id + 1_000, A).unwrap().is_ok());
            assert_eq!(proxy.answer(&CallReply::Failed), [(id, true)]);
            waited += 1;
        }
    }
    assert!((10..20).contains(&waited), "{waited}");
    assert!(
        faults(&proxy.world.store, &namespace(), &proxy.guard.policy)[0]
            .1
            .is_some()
    );

    proxy.world.now += SECOND;
    proxy.request(1, A);
    proxy.answer(&reply(wire::OK, &[]));
    assert_eq!(
        faults(&proxy.world.store, &namespace(), &proxy.guard.policy),
        [("api", None)]
    );
    assert_eq!(proxy.log.len(), 2, "{:?}", proxy.log);
}

#[test]
fn a_flapping_service_is_logged_a_few_times_and_its_last_state_always() {
    let mut proxy = Proxy::of(API);
    let ask = |proxy: &mut Proxy, id: RequestId, reply: &CallReply| {
        proxy.world.now += 100 * MILLISECOND;
        if proxy
            .request(id, &[("x-caller", &id.to_string())])
            .is_none()
        {
            proxy.answer(reply);
        }
    };
    for round in 0..20 {
        ask(&mut proxy, 2 * round, &CallReply::Failed);
        ask(&mut proxy, 2 * round + 1, &reply(wire::OK, &[]));
    }
    assert!((1..=4).contains(&proxy.log.len()), "{:?}", proxy.log);

    for id in 100..1_000 {
        ask(&mut proxy, id, &CallReply::Failed);
    }
    assert!(proxy.log.len() <= 5, "{:?}", proxy.log);
    assert!(proxy.log.last().unwrap().contains("on_failure applies"));
}

#[test]
fn a_slow_service_keeps_nobody_for_more_than_a_few_timeouts() {
    let mut proxy = Proxy::of(API);
    assert!((0..100).all(|id| proxy.request(id, A).is_none()));
    let passed = (0..5).map(|_| {
        proxy.world.now += 90 * MILLISECOND;
        proxy.answer(&reply(wire::OK, &[])).len()
    });
    assert_eq!(passed.sum::<usize>(), 100);
    assert_eq!(
        take_count(&mut proxy.world, "spillway_fleet_unchecked_total"),
        95
    );
}

#[test]
fn a_flood_of_callers_takes_bounded_calls_and_memory() {
    let mut proxy = Proxy::new(
        &format!("rate_limits: [{API}]\nrate_table: {{size: 100}}"),
        Secret::default(),
    );
    for id in 0..3_000 {
        proxy.request(id, &[("x-caller", &id.to_string())]);
    }
    assert_eq!(proxy.calls.len(), 1024);
    let stored = proxy.world.store.entries();
    assert!(stored.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() < 5_000);
}

#[test]
fn no_reply_panics_or_leaves_a_request_waiting() {
    let mut rng = fastrand::Rng::with_seed(5);
    let numbers = ["0", "1", "4294967296", "18446744073709551615", "-1", ""];
    let mut proxy = Proxy::of("{name: api, scope: fleet, limit: 4000000000, cost: 3000000000}");
    for id in 0..3_000 {
        let mut number = || numbers[rng.usize(..numbers.len())];
        let limit = format!("{}, 1;w={}", number(), number());
        let headers = [
            ("x-ratelimit-limit", &*limit),
            ("x-ratelimit-remaining", number()),
            ("x-ratelimit-reset", number()),
        ];
        let mut reply = reply(rng.i32(0..4), &headers);
        if let CallReply::Answered { body, .. } = &mut reply {
            let (index, byte) = (rng.usize(..body.len() * 4), rng.u8(..));
            body.get_mut(index)
                .into_iter()
                .for_each(|spoilt| *spoilt = byte);
        }
        proxy.world.now += rng.u64(..SECOND);
        if proxy.request(id, A).is_none() {
            assert_eq!(proxy.answer(&reply).len(), 1);
        }
    }
}
