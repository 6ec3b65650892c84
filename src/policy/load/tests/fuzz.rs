//! No configuration makes loading panic, and whatever loads keeps the promises of its types.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::EVERYTHING;
use crate::policy::testing::{document, seeded};
use crate::policy::{Limit, Policy, RateAlgorithm};
use crate::protobuf::encode;

fn load_and_inspect(bytes: &[u8]) {
    let policy = match Policy::from_plugin_config(bytes) {
        Ok(policy) => policy,
        Err(refusal) => {
            return assert!(!refusal.to_string().contains(char::is_control), "{refusal}");
        }
    };
    for rule in policy.rate_limits.iter() {
        for quota in rule.tiers().map(|tier| tier.quota) {
            assert!(quota.limit > 0 && quota.period > 0 && quota.cost > 0);
            assert!(quota.cost <= quota.burst || rule.algorithm == RateAlgorithm::LeakyBucket);
        }
    }
    for pool in policy.pools.iter().chain([&policy.default_pool]) {
        match pool.limit {
            Limit::Auto { min, max } | Limit::Aimd { min, max, .. } => {
                assert!(0 < min && min <= max)
            }
            Limit::Fixed(limit) => assert!(limit > 0),
            Limit::None => {}
        }
    }
    for rule in policy.shed.iter() {
        assert!(
            rule.when.enter.is_finite()
                && rule.when.exit.is_finite()
                && rule.when.enter != rule.when.exit
        );
    }
}

/// The JSON pointer of every value in the tree.
fn pointers(value: &Value, own: String) -> Vec<String> {
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, inner)| (key.clone(), inner));
    let items = value.as_array().into_iter().flatten().enumerate();
    let children = fields.chain(items.map(|(position, inner)| (position.to_string(), inner)));
    let mut all: Vec<_> = children
        .flat_map(|(step, inner)| pointers(inner, format!("{own}/{step}")))
        .collect();
    all.push(own);
    all
}

#[test]
fn any_one_value_can_be_replaced_by_an_odd_one() {
    let policy = document(EVERYTHING);
    let odd = json!([
        null,
        true,
        0,
        1,
        -1,
        0.5,
        1e300,
        u64::MAX,
        "",
        "NaN",
        "*",
        "é\n",
        "9999999999999h",
        [],
        [[]],
        {}
    ]);
    for pointer in pointers(&policy, String::new()) {
        for value in odd.as_array().unwrap() {
            let mut changed = policy.clone();
            *changed.pointer_mut(&pointer).unwrap() = value.clone();
            load_and_inspect(changed.to_string().as_bytes());
        }
    }
}

fn encodings() -> impl Strategy<Value = Vec<u8>> {
    let policy = document(EVERYTHING);
    select(vec![
        policy.to_string().into_bytes(),
        encode::fields(&policy),
    ])
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn damaged_bytes_never_panic(mut bytes in encodings(), damage in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        load_and_inspect(&bytes);
    }

    #[test]
    fn cut_off_bytes_never_panic(bytes in encodings(), end: Index) {
        load_and_inspect(&bytes[..end.index(bytes.len())]);
    }

    #[test]
    fn durations_never_panic(text in "([0-9]{0,21}(\\.[0-9]{0,21})? ?(ns|us|µs|ms|s|m|h|d|w|y)){1,3}") {
        load_and_inspect(json!({"rate_limits": {"name": "a", "limit": 1, "period": text}}).to_string().as_bytes());
    }
}
