//! Costs that a request or its response reports.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::{ALGORITHMS, Guard};
use crate::policy::testing::seeded;
use crate::rate::{CostReport, Receipt};
use crate::request::FixedAttributes;
use crate::telemetry::Pending;
use crate::testing::World;
use crate::time::{MINUTE, SECOND};

const SETTLING: [&str; 4] = [
    "token_bucket",
    "fixed_window",
    "sliding_window_log",
    "sliding_window_counter",
];

/// One caller, with 1,000 a minute and an estimate of 100.
struct Tenant {
    guard: Guard,
    world: World,
}

impl Tenant {
    fn new(algorithm: &str) -> Self {
        Self::with_cost(algorithm, "response_header: x-cost")
    }

    fn with_cost(algorithm: &str, cost: &str) -> Self {
        let guard = Guard::of_rule(&format!(
            "algorithm: {algorithm}, limit: 1000, period: 1m, cost: {{estimate: 100, {cost}}}"
        ));
        let world = World::default();
        Self { guard, world }
    }

    fn begin(&mut self) -> Option<Receipt> {
        self.guard.call(&mut self.world, "a").ok()
    }

    fn report(&mut self, receipt: &mut Receipt, figure: Option<&str>, attributes: FixedAttributes) {
        let header = &|name: &str| figure.filter(|_| name == "x-cost").map(Vec::from);
        let attributes = &attributes;
        for (rule, cost) in receipt.read_costs(CostReport { header, attributes }) {
            (self.guard.limiter).settle(&mut self.world.context(), receipt, rule, cost);
        }
    }

    fn end(&mut self, receipt: &mut Receipt, cost: u32) {
        self.report(receipt, Some(&cost.to_string()), FixedAttributes::default());
    }

    fn spend(&mut self, cost: u32) -> bool {
        self.begin().map(|mut it| self.end(&mut it, cost)).is_some()
    }

    fn outcome(&mut self, receipt: &Receipt) -> String {
        receipt.count_costs(&mut self.world.context(), &self.guard.policy);
        let mut outcomes = String::new();
        self.world.stats.flush(|series| {
            if series.name == "spillway_rate_costs_total"
                && let Pending::Counter(1) = series.pending
            {
                outcomes.push_str(&series.labels[0].1);
            }
        });
        outcomes
    }
}

fn remaining(receipt: &Receipt) -> u32 {
    receipt.statuses().next().unwrap().remaining
}

#[test]
fn the_real_cost_replaces_the_estimate() {
    for algorithm in SETTLING {
        for (cost, passed) in [(0, 200), (10, 91), (100, 10), (450, 3), (901, 1)] {
            let mut tenant = Tenant::new(algorithm);
            let count = (0..200).filter(|_| tenant.spend(cost)).count();
            assert_eq!(count, passed, "{algorithm}: {cost}");
        }
    }
}

#[test]
fn a_debt_is_repaid_at_the_rules_rate_and_the_wait_says_when() {
    // 3,500 must fall to 900. The counter's last window fades over the fourth minute.
    for (algorithm, seconds) in SETTLING.into_iter().zip([156, 180, 180, 215]) {
        let mut tenant = Tenant::new(algorithm);
        assert!(tenant.spend(3_500));
        let throttle = tenant.guard.call(&mut tenant.world, "a").unwrap_err();
        assert_eq!(throttle.retry_after / SECOND, seconds, "{algorithm}");
        tenant.world.now += throttle.retry_after - 1;
        assert!(tenant.begin().is_none(), "{algorithm}");
        tenant.world.now += 1;
        assert!(tenant.begin().is_some(), "{algorithm}");
    }
}

#[test]
fn a_request_that_outlasts_the_period_still_pays_and_gains_nothing_in_a_later_one() {
    for algorithm in SETTLING {
        let mut tenant = Tenant::new(algorithm);
        let (mut dear, mut cheap) = (tenant.begin().unwrap(), tenant.begin().unwrap());
        tenant.world.now += 5 * MINUTE;
        tenant.end(&mut dear, 700);
        tenant.end(&mut cheap, 1);
        assert_eq!(remaining(&cheap), 400, "{algorithm}");
    }
}

#[test]
fn a_figure_that_is_missing_or_absurd_keeps_the_estimate_and_is_counted() {
    let invalid = [
        "",
        "-1",
        "abc",
        "1,000",
        "NaN",
        "inf",
        "1000001",
        "1e30",
        "4294967295",
    ];
    let invalid = invalid.map(|figure| (Some(figure), 100, "invalid"));
    let others = [
        (None, 100, "missing"),
        (Some(" 42 "), 42, "reported"),
        (Some("41.2"), 42, "reported"),
        (Some("3e2"), 300, "reported"),
        (Some("1000000"), 1000, "reported"),
    ];
    for (figure, spent, outcome) in invalid.into_iter().chain(others) {
        let mut tenant = Tenant::new("token_bucket");
        let mut receipt = tenant.begin().unwrap();
        tenant.report(&mut receipt, figure, FixedAttributes::default());
        assert_eq!(remaining(&receipt), 1000 - spent, "{figure:?}");
        assert_eq!(tenant.outcome(&receipt), outcome, "{figure:?}");
    }
}

#[test]
fn the_last_valid_figure_counts() {
    for algorithm in SETTLING {
        let mut tenant = Tenant::with_cost(algorithm, "response_header: x-cost, max: 600");
        let mut receipt = tenant.begin().unwrap();
        for (figure, left) in [(20, 980), (500, 500), (300, 700), (601, 700)] {
            tenant.end(&mut receipt, figure);
            assert_eq!(remaining(&receipt), left, "{algorithm}");
        }
        assert_eq!(tenant.outcome(&receipt), "reported");
    }
}

#[test]
fn metadata_reports_a_number_or_its_text() {
    for (value, left) in [
        (json!(250), 750),
        (json!("250"), 750),
        (json!(true), 900),
        (json!(null), 900),
    ] {
        let mut tenant = Tenant::with_cost("token_bucket", "metadata: envoy.lb.usage.total");
        let mut receipt = tenant.begin().unwrap();
        let metadata = json!({"envoy.lb": {"usage": {"total": value}}});
        tenant.report(
            &mut receipt,
            None,
            FixedAttributes::default().with_metadata(&metadata),
        );
        assert_eq!(remaining(&receipt), left, "{value}");
    }
}

#[test]
fn a_requests_own_figure_is_charged_on_arrival_by_every_algorithm() {
    for algorithm in ALGORITHMS {
        // A leaky bucket's burst does not count the request that leaves at once.
        let extra = usize::from(algorithm == "leaky_bucket");
        for (figure, passed) in [
            ("250", 4 + extra),
            ("-5", 10 + extra),
            ("0", 50),
            ("5000", 1),
        ] {
            let mut tenant = Tenant::with_cost(algorithm, "request_header: x-cost");
            let count = tenant
                .guard
                .passed(&mut tenant.world, &[("x-cost", figure)], 50);
            assert_eq!(count, passed, "{algorithm}: {figure}");
        }
    }
    let mut tenant = Tenant::with_cost("token_bucket", "request_header: x-cost");
    assert_eq!(
        tenant
            .guard
            .passed(&mut tenant.world, &[("x-cost", "0")], 1001),
        1000
    );
}

#[test]
fn an_override_can_change_the_estimate_or_fix_the_cost() {
    let mut tenant = Tenant::new("token_bucket");
    tenant.guard = Guard::of_rule(
        "limit: 1000, period: 1m, cost: {response_header: x-cost, estimate: 100}, overrides: [
           {match: {method: POST}, cost: {estimate: 300}}, {match: {method: HEAD}, cost: 2}]",
    );
    for (method, at_first, settled) in [("POST", 700, 950), ("HEAD", 948, 948)] {
        let charged = tenant
            .guard
            .charge(&mut tenant.world.context(), &[(":method", method)]);
        let mut receipt = charged.unwrap();
        assert_eq!(remaining(&receipt), at_first);
        tenant.end(&mut receipt, 50);
        assert_eq!(remaining(&receipt), settled);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn requests_at_once_overspend_by_no_more_than_their_estimates_were_off(
        algorithm in select(&SETTLING[..]),
        steps in prop::collection::vec((any::<bool>(), 0..400_u32), 1..80),
    ) {
        let mut tenant = Tenant::new(algorithm);
        let (mut open, mut committed) = (Vec::new(), 0);
        for (ends_one, cost) in steps {
            if ends_one && !open.is_empty() {
                tenant.end(&mut open.swap_remove(cost as usize % open.len()), cost);
                committed = committed + cost - 100;
            } else if let Some(receipt) = tenant.begin() {
                open.push(receipt);
                committed += 100;
                prop_assert!(committed <= 1000);
            } else if algorithm != "sliding_window_log" {
                // A log that is in debt may keep what it should have returned.
                prop_assert!(committed > 900);
            }
        }
    }

    #[test]
    fn the_limit_holds_in_the_long_run_however_low_the_estimate(
        algorithm in select(&SETTLING[..]),
        cost in 100..5_000_u32,
    ) {
        let mut tenant = Tenant::new(algorithm);
        let mut spent = 0;
        for _ in 0..30 * 12 {
            spent += if tenant.spend(cost) { cost } else { 0 };
            tenant.world.now += 5 * SECOND;
        }
        prop_assert!((20_000..=31_000 + cost).contains(&spent), "{}", spent);
    }
}
