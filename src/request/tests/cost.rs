//! What the usual request may cost.

use std::cell::RefCell;

use serde_json::json;

use super::{Sample, get};
use crate::policy::testing::policy;
use crate::policy::{Per, Policy};
use crate::request::{Attribute, Attributes, Request};
use crate::store::Secret;

/// Everything that admission asks of a request.
pub(super) fn judge(policy: &Policy, request: &Request) -> usize {
    let mut hasher = Secret::default().hasher();
    let mut matched =
        policy.exempt.matching(request).count() + policy.pools.matching(request).count();
    for (_, rule) in policy.rate_limits.matching(request) {
        rule.per
            .iter()
            .for_each(|per: &Per| request.hash_per(per, &mut hasher));
        matched += 1 + rule.overrides.matching(request).count();
    }
    request.class();
    matched
}

struct Recording<'a>(&'a Sample, RefCell<Vec<Attribute>>);

impl Attributes for Recording<'_> {
    fn get(&self, attribute: Attribute) -> Option<Vec<u8>> {
        self.1.borrow_mut().push(attribute);
        self.0.attributes.get(attribute)
    }
}

fn attributes_read(yaml: &str, sample: Sample) -> Vec<Attribute> {
    let (policy, recording) = (policy(yaml), Recording(&sample, RefCell::default()));
    judge(
        &policy,
        &Request::new(&sample.header_list(), &recording, &policy.identity),
    );
    recording.1.take()
}

#[test]
fn an_attribute_is_read_only_if_needed_and_only_once() {
    let by_key =
        "{caller: {header: x-key}, rate_limits: [{name: a, limit: 1}, {name: b, limit: 1}]}";
    assert!(attributes_read("{}", get("/")).is_empty());
    assert!(attributes_read(by_key, get("/").header("x-key", "a")).is_empty());
    assert_eq!(
        attributes_read(by_key, get("/")),
        [Attribute::SourceAddress]
    );
    assert!(attributes_read("exempt: {source: 10.0.0.0/8, header: {x-a: b}}", get("/")).is_empty());
    let by_claims = "{caller: {jwt_claim: sub}, rate_limits: {name: a, limit: 1, match: {jwt_claim: {plan: pro}}}}";
    assert_eq!(
        attributes_read(
            by_claims,
            get("/").claims(json!({"sub": "a", "plan": "pro"}))
        ),
        [Attribute::Metadata]
    );
}

#[test]
fn the_usual_request_allocates_nothing() {
    let rule = |number| {
        format!(
            "{{name: r{number}, limit: 1, per: [caller, path, host], match: {{path_prefix: /r{number}}}}}"
        )
    };
    let rules = Vec::from_iter((0..20).map(rule)).join(", ");
    let policy = policy(&format!(
        "{{caller: {{header: x-key}}, class: {{header: x-class}}, rate_limits: [{rules}]}}"
    ));
    for path in ["/r7/items?page=2", "/r7/shop.Orders/GetOrder", "/r7/items/"] {
        let sample = get(path)
            .header(":authority", "shop.com:443")
            .header("x-key", "a")
            .header("x-class", "critical");
        let allocations = sample.under(&policy, |request| {
            allocation_counter::measure(|| assert_eq!(judge(&policy, request), 1))
        });
        assert_eq!(allocations.count_total, 0, "{path}");
    }
}
