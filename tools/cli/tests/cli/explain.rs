use super::spillway;

const POLICY: &str = "
caller: [{jwt_claim: sub}, {mtls: uri_san}, {header: x-key}]
address: {trusted_hops: 1}
class: {rules: {match: {path_prefix: /api/pay}, class: critical}}
rate_limits:
  - name: api
    match: {path_prefix: /api, host: shop.com}
    limit: 5
    overrides: {match: {jwt_claim: {plan: pro}}, limit: 500}
  - {name: gold, match: {metadata: {acme.auth: {tier: gold}}, route: main}, per: [], limit: 9, mode: observe}
pools: {name: writes, match: {method: POST}, concurrency: {algorithm: fixed, limit: 4}, queue: {size: 0}}
features: {name: tips, match: {path_prefix: /api}, when: {signal: latency_p99, enter: 2s}}
admin: {tokens: {name: a, sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08}}";

fn explain(request: &str) -> String {
    let arguments = Vec::from_iter(["explain", "-"].into_iter().chain(request.split(' ')));
    spillway(&arguments, POLICY).printed()
}

#[test]
fn a_request_gets_its_caller_class_rules_and_pool() {
    let request = "post https://shop.com/api/pay?x=1 --claim sub=ann --claim plan=pro \
                   -H X-Forwarded-For:6.6.6.6,1.1.1.1 --route main --metadata acme.auth.tier=gold";
    let expected = "\
path        /api/pay
query       x
address     1.1.1.1
caller      jwt:ann
class       critical, by class.rules[0]
feature     tips: soft kill when latency_p99 >= 2s, until <= 1s for 10s
rate limit  api, overrides[0]: 500 in 1s per caller, token_bucket, burst 500, cost 1
rate limit  gold: 9 in 1s shared by all, token_bucket, burst 9, cost 1 (only observed)
pool        writes: fixed limit of 4
queue       none
brownout    when the pool is overloaded
";
    assert_eq!(explain(request), expected);
}

#[test]
fn each_part_of_the_request_changes_the_answer() {
    let cases = [
        ("/healthz", "passes without a token"),
        ("/.spillway/status", "answered by the filter"),
        ("/healthz/../api -H Host:shop.com", "api: 5 in 1s"),
        ("/api", "rate limit  none"),
        ("/ --peer 2001:db8::1", "caller      2001:db8::/64"),
        ("/ --mtls spiffe://td/a", "caller      mtls:spiffe://td/a"),
        ("/ -H x-key:secret", "caller      header:#"),
        (
            "/ --upstream orders",
            "pool        orders, the upstream's own: auto limit",
        ),
    ];
    for (request, expected) in cases {
        let printed = explain(request);
        assert!(printed.contains(expected), "{request}\n{printed}");
    }
}

#[test]
fn query_parameters_and_reported_costs_are_explained_without_their_values() {
    let policy = "
rate_limits:
  - {name: csv, match: {query: {format: csv}}, per: {query: key}, limit: 9, cost: {request_header: x-rows}}
  - {name: llm, limit: 900, cost: {metadata: llm.tokens, estimate: 50}}";
    let explain = |url, header| spillway(&["explain", "-", url, "-H", header], policy).printed();
    let printed = explain("https://shop.com/a?%66ormat=c%73v&key=hunter2", "x-rows: 7");
    for expected in [
        "query       format, key\n",
        "csv: 9 in 1s per ?key, token_bucket, burst 9, cost 7 from x-rows\n",
        "cost 50 until the metadata's llm.tokens is known\n",
    ] {
        assert!(printed.contains(expected), "{printed}");
    }
    assert!(!printed.contains("hunter2"));
    let printed = explain("/a?format=csv&key=1&key=2", "x-rows: -1");
    assert!(
        printed.contains("per ?key (absent or ambiguous"),
        "{printed}"
    );
    assert!(printed.contains("cost 1, the estimate"), "{printed}");
    assert!(!explain("/a?format=json", "x-rows: 1").contains("csv"));
}

#[test]
fn one_of_several_policies_must_be_chosen() {
    let two = "name: edge\n---\nname: shop\nexempt: {path: /}";
    assert!(
        spillway(&["explain", "-", "/"], two)
            .complaint()
            .contains("--policy: edge, shop")
    );
    for choice in ["shop", "2"] {
        assert!(
            spillway(&["explain", "-", "/", "--policy", choice], two)
                .printed()
                .contains("exempt")
        );
    }
}
