//! What good policies compile to.

use super::EVERYTHING;
use crate::policy::testing::policy;
use crate::policy::*;
use crate::time::{MILLISECOND, SECOND};

#[test]
fn an_empty_policy_protects_and_trusts_no_header() {
    let empty = Policy::from_plugin_config(b"").unwrap();
    assert_eq!(
        empty.default_pool.limit,
        Limit::Auto {
            min: 1,
            max: 1_000_000
        }
    );
    assert_eq!(empty.default_pool.release, Release::Auto);
    assert_eq!(empty.default_pool.brownout.unwrap().retry_after, 5 * SECOND);
    assert!(empty.identity.callers.is_empty() && empty.identity.class_header.is_none());
    assert_eq!(empty.identity.trusted_hops, TrustedHops::Count(0));
    assert!(empty.admin.is_none() && empty.trust_marks.is_none());
    let replies = empty.responses;
    let shapes = [
        replies.throttled,
        replies.shed,
        replies.killed_read,
        replies.killed_write,
    ];
    assert_eq!(
        shapes.map(|shape| (shape.status, shape.grpc_status)),
        [(429, 8), (503, 14), (204, 14), (429, 8)]
    );
}

#[test]
fn every_section_compiles() {
    let shop = policy(EVERYTHING);
    let api = shop.rate_limits.get(0).unwrap();
    assert_eq!(
        api.per,
        [Per::Caller, Per::Path, Per::Header("x-tenant".into())]
    );
    assert_eq!(
        api.base.quota,
        Quota {
            limit: 5,
            period: SECOND,
            burst: 20,
            cost: 1
        }
    );
    let when = shop.features.get(0).unwrap().when.clone().unwrap();
    assert_eq!(
        (when.signal, when.enter, when.exit),
        (Signal::LatencyP99, 1_500_000.0, 500_000.0)
    );
    assert_eq!(shop.shed.get(0).unwrap().when.signal, Signal::Outside(1));
    let ages: Vec<_> = shop
        .signals
        .iter()
        .map(|signal| signal.max_age / SECOND)
        .collect();
    assert_eq!(ages, [15, 30, 3]);
    let service = shop.fleet.rate_limit_service.unwrap();
    assert_eq!(
        (&*service.authority, &*service.domain),
        ("ratelimit.infra.svc", "shop")
    );
    assert_eq!(shop.fleet.etcd.unwrap().prefix, "/spillway/shop");
    assert_eq!(shop.admin.unwrap().tokens[0].sha256[..2], [0x9f, 0x86]);
    assert_eq!(shop.tracked_callers, 5000);
}

#[test]
fn an_override_takes_what_it_leaves_out_from_its_rule() {
    let shop = policy(EVERYTHING);
    let tiers = shop.rate_limits.get(0).unwrap().overrides.iter();
    let figures: Vec<_> = tiers
        .map(|tier| (tier.quota.limit, tier.quota.burst, tier.quota.cost))
        .collect();
    assert_eq!(figures, [(500, 500, 1), (5, 20, 4)]);
}

#[test]
fn a_pool_takes_what_it_leaves_out_from_the_top() {
    let shop = policy(EVERYTHING);
    let (writes, search) = (shop.pools.get(0).unwrap(), shop.pools.get(1).unwrap());
    assert_eq!(
        (writes.limit, writes.per_caller),
        (Limit::Fixed(4), Some(50))
    );
    assert_eq!(
        (writes.queue, &writes.brownout),
        (shop.default_pool.queue, &shop.default_pool.brownout)
    );
    assert_eq!(
        search.limit,
        Limit::Aimd {
            min: 2,
            max: 50,
            latency_target: 200 * MILLISECOND
        }
    );
    assert_eq!(
        (search.queue.size, search.queue.timeouts[1]),
        (Some(0), Some(250 * MILLISECOND))
    );
    assert_eq!(search.brownout, None);
}

#[test]
fn a_share_can_be_a_fraction_or_a_percentage() {
    for share in ["0.2", "'0.2'", "'.2'", "20%", "'20 %'"] {
        for algorithm in ["algorithm: auto", "algorithm: fixed, limit: 10"] {
            let yaml = format!("concurrency: {{{algorithm}, critical_reserve: {share}}}");
            assert_eq!(policy(&yaml).default_pool.reserve, Reserve::Share(0.2));
        }
    }
    let whole = policy("concurrency: {algorithm: fixed, limit: 10, critical_reserve: 1.0}");
    assert_eq!(whole.default_pool.reserve, Reserve::Slots(1));
}

#[test]
fn an_inherited_reserve_never_takes_all_of_a_small_pool() {
    let shop = policy(EVERYTHING);
    assert_eq!(shop.default_pool.reserve.of(200), 40);
    assert_eq!(shop.pools.get(0).unwrap().reserve.of(4), 1);
    assert_eq!(Reserve::Share(0.9).of(1), 0);
}

#[test]
fn observe_at_the_top_wins() {
    let parts = "rate_limits: {name: a, limit: 1, mode: enforce}, pools: {name: b}, \
                 features: {name: c}, shed: {name: d, when: {enter: 5}}";
    for (top, expected) in [("observe", Mode::Observe), ("enforce", Mode::Enforce)] {
        let loaded = policy(&format!("{{mode: {top}, {parts}}}"));
        let modes = [
            loaded.default_pool.mode,
            loaded.rate_limits.get(0).unwrap().mode,
            loaded.pools.get(0).unwrap().mode,
            loaded.features.get(0).unwrap().mode,
            loaded.shed.get(0).unwrap().mode,
        ];
        assert_eq!(modes, [expected; 5]);
    }
}

/// Without the fingerprint, which follows the spelling.
fn meaning(yaml: &str) -> String {
    format!(
        "{:?}",
        Policy {
            fingerprint: 0,
            ..policy(yaml)
        }
    )
}

#[test]
fn other_spellings_mean_the_same() {
    let pairs = [
        ("queue: {size: 5}", "queue: {size: 5.0}"),
        ("queue: {size: 5}", "queue: {size: '5'}"),
        ("queue: {timeout: 250ms}", "queue: {timeout: 0.25s}"),
        ("queue: {timeout: 90s}", "queue: {timeout: 1m30s}"),
        ("queue: {order: fifo}", "queue: {order: FIFO}"),
        ("caller: [{header: x-key}]", "caller: {header: X-Key}"),
        ("exempt: [{method: [GET]}]", "exempt: {method: get}"),
        (
            "exempt: {source: 10.0.0.1/32}",
            "exempt: {source: '::ffff:10.0.0.1'}",
        ),
        (
            "exempt: {metadata: {a.b: '7'}}",
            "exempt: {metadata: {a: {b: 7}}}",
        ),
        (
            "exempt: {mtls: 'spiffe://td/ns/a'}",
            "exempt: {mtls: td/ns/a}",
        ),
        ("brownout: {ramp: 0s}", "brownout: {ramp: 0}"),
        ("brownout: false", "brownout: 'False'"),
        (
            "brownout: {when: {enter: 10, exit: 5}}",
            "brownout: {when: {signal: Queue_Depth, enter: 10}}",
        ),
        (
            "brownout: {when: {signal: shed_ratio, enter: 0.5}}",
            "brownout: {when: {signal: shed_ratio, enter: '0.5'}}",
        ),
        (
            "brownout: {when: {signal: shed_ratio, enter: 0.5}}",
            "brownout: {when: {signal: shed_ratio, enter: 50%}}",
        ),
        ("{}", "brownout: true"),
        (
            "{}",
            "{caller: , class: , exempt: , rate_limits: , queue: , brownout: , admin: , fleet: {etcd: }}",
        ),
    ];
    for (usual, other) in pairs {
        assert_eq!(meaning(usual), meaning(other), "{other}");
    }
}

#[test]
fn triggers_that_can_fire_somewhere_are_accepted() {
    let only_in_a_pool =
        "{queue: {size: 0}, pools: {name: p, queue: {size: 9}}, brownout: {when: {enter: 9}}}";
    assert_eq!(
        policy(only_in_a_pool).pools.get(0).unwrap().queue.size,
        Some(9)
    );
    let on_a_cluster = policy("features: {name: f, when: {pool: orders, enter: 9}}");
    assert_eq!(
        on_a_cluster
            .features
            .get(0)
            .unwrap()
            .when
            .clone()
            .unwrap()
            .pool
            .unwrap(),
        "orders"
    );
    let falling = policy(
        "{signals: {name: hits, response_header: x-hits}, brownout: {when: {signal: hits, enter: 0.2, exit: 0.6}}}",
    );
    assert_eq!(
        falling.default_pool.brownout.unwrap().when.unwrap().exit,
        0.6
    );
}
