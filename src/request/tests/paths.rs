use super::get;
use crate::policy::Class;
use crate::policy::testing::policy;

#[test]
fn every_spelling_of_a_path_falls_under_its_limit() {
    let spellings = [
        "/login",
        "/login?x=1",
        "/login#x",
        "//login",
        "/login/",
        "/./login",
        "/a/../login",
        "/../../login",
        "/%6cogin",
        "/%4Cogin",
        "/LOGIN",
        "/a/%2e%2E/login",
        "/a%2f..%2flogin",
        "/a\\..\\login",
        "/login;jsessionid=1",
        "/a/..;/login",
    ];
    for condition in [
        "{path: /login}",
        "{path: /Login/}",
        "{path_prefix: /login}",
        "{path_regex: /log.n}",
    ] {
        for spelling in spellings {
            assert!(
                get(spelling).is_limited_by(condition),
                "{spelling} under {condition}"
            );
        }
        for other in [
            "/loginx",
            "/a/login",
            "/login/..",
            "/?/login",
            "/%256cogin",
            "",
            "*",
        ] {
            assert!(
                !get(other).is_limited_by(condition),
                "{other} under {condition}"
            );
        }
    }
}

#[test]
fn a_prefix_ends_at_a_segment_boundary() {
    for prefix in ["{path_prefix: /api}", "{path_prefix: /api/}"] {
        assert!(get("/api").is_limited_by(prefix) && get("/api/v1/x").is_exempted_by(prefix));
        assert!(!get("/apix").is_limited_by(prefix) && !get("/apix").is_exempted_by(prefix));
    }
    assert!(
        get("/").is_exempted_by("{path_prefix: /}")
            && get("/a/b").is_limited_by("{path_prefix: /}")
    );
}

#[test]
fn only_the_plain_spelling_of_a_health_check_is_exempt() {
    for path in [
        "/healthz",
        "/readyz?verbose",
        "/livez",
        "/grpc.health.v1.Health/Check",
    ] {
        assert!(get(path).is_exempted_by("~"), "{path}");
    }
    let disguised = [
        "/healthz/../login",
        "/login/../healthz",
        "/login/..%2fhealthz",
        "/%68ealthz",
        "/HEALTHZ",
        "/healthz;/x",
        "/grpc.health.v1.Health/../login",
        "/grpc.health.v1.Health/..;/login",
    ];
    for path in disguised {
        assert!(!get(path).is_exempted_by("~"), "{path}");
    }
}

#[test]
fn a_grant_holds_for_a_path_as_clients_must_send_it() {
    assert!(get("/caf%C3%A9/menu").is_exempted_by("{path_prefix: /café}"));
    assert!(get("/Status/").is_exempted_by("{path: /Status/}"));
}

#[test]
fn a_disguised_path_gains_nothing_under_not() {
    for condition in ["{not: {path_prefix: /api}}", "{not: {path_regex: /api/.*}}"] {
        assert!(get("/static/a").is_exempted_by(condition));
        for path in [
            "/api/../static",
            "/API/../static",
            "/static/../api/a",
            "/api/%0a",
        ] {
            assert!(
                !get(path).is_exempted_by(condition),
                "{path} under {condition}"
            );
        }
    }
    let all_but_static = "{not: {path_prefix: /static}}";
    assert!(!get("/static/a").is_limited_by(all_but_static));
    assert!(get("/api/../static/a").is_limited_by(all_but_static));
    assert!(get("/static/../api").is_limited_by(all_but_static));
}

#[test]
fn a_disguised_path_is_demoted_but_not_promoted() {
    let policy = policy(
        "class: {default: degraded, rules: [{match: {path: /pay}, class: critical}, \
         {match: {path: /shop}, class: normal}, {match: {path: /report}, class: background}]}",
    );
    let class = |path| get(path).under(&policy, |request| request.class());
    assert_eq!(
        [class("/pay"), class("/shop")],
        [Class::Critical, Class::Normal]
    );
    assert_eq!(
        [class("/a/../pay"), class("/a/../shop")],
        [Class::Degraded; 2]
    );
    assert_eq!(class("/a/../report"), Class::Background);
}

#[test]
fn a_disguised_path_gets_no_override() {
    let policy =
        policy("rate_limits: {name: a, limit: 1, overrides: {match: {path: /cheap}, limit: 9}}");
    let overrides = &policy.rate_limits.get(0).unwrap().overrides;
    assert!(get("/cheap").under(&policy, |request| overrides.first(request).is_some()));
    assert!(get("/dear/../cheap").under(&policy, |request| overrides.first(request).is_none()));
}

#[test]
fn the_probes_of_common_frameworks_are_exempt_by_default_and_pages_beside_them_are_not() {
    let policy = policy("{}");
    let is_exempt = |method, path| {
        super::call(method, path).under(&policy, |request| policy.exempt.first(request).is_some())
    };
    for path in [
        "/healthz",
        "/health",
        "/health/",
        "/health?full=1",
        "/health/ready",
        "/healthcheck",
        "/actuator/health",
        "/actuator/health/liveness",
        "/q/health/live",
        "/-/ready",
        "/up",
    ] {
        assert!(is_exempt("GET", path) && is_exempt("HEAD", path), "{path}");
    }
    for path in [
        "/health/records",
        "/health/../pay",
        "/actuator/env",
        "/live",
    ] {
        assert!(!is_exempt("GET", path), "{path}");
    }
    assert!(!is_exempt("POST", "/health"));
    assert!(is_exempt("POST", "/grpc.health.v1.Health/Check"));
}
