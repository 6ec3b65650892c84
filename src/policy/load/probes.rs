//! The default of `exempt`: health probes. A pod whose probes are shed is restarted or taken out
//! of service, which adds to the overload of the others.

use crate::request::{Condition, Field, Match, PathPatterns, PathTest, Patterns, Stance};

/// Names that only a probe has.
const KUBERNETES_PATHS: [&str; 4] = ["/healthz", "/readyz", "/livez", "/startupz"];
const GRPC_SERVICE: &str = "/grpc.health.v1.Health";

/// An application could have pages of its own below these, or take writes at them. So only the
/// whole path is exempt, and only for the methods that probes use.
const FRAMEWORK_PATHS: [&str; 23] = [
    "/health",
    "/healthcheck",
    "/health-check",
    "/_health",
    "/api/health",
    "/ready",
    "/readiness",
    "/liveness",
    // MicroProfile and ASP.NET Core.
    "/health/live",
    "/health/ready",
    "/health/started",
    "/healthz/live",
    "/healthz/ready",
    // Spring Boot.
    "/actuator/health",
    "/actuator/health/liveness",
    "/actuator/health/readiness",
    // Quarkus.
    "/q/health",
    "/q/health/live",
    "/q/health/ready",
    "/q/health/started",
    // Prometheus and its relatives.
    "/-/healthy",
    "/-/ready",
    // Rails and Laravel.
    "/up",
];
/// HAProxy checks with OPTIONS.
const PROBE_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];

pub(super) fn matches() -> Vec<Match> {
    let granting = |paths| Condition::Path(PathTest::Listed(paths), Stance::Grants);
    let methods = Patterns::new(&PROBE_METHODS.map(str::to_owned));
    vec![
        Match::new(vec![granting(with_or_without_slash(&KUBERNETES_PATHS))]),
        Match::new(vec![granting(PathPatterns::prefixes(&[
            GRPC_SERVICE.to_owned()
        ]))]),
        Match::new(vec![
            granting(with_or_without_slash(&FRAMEWORK_PATHS)),
            Condition::Text(Field::Method, methods),
        ]),
    ]
}

/// Django, for one, ends its paths with a slash.
fn with_or_without_slash(paths: &[&str]) -> PathPatterns {
    let spellings = |path: &&str| [(*path).to_owned(), format!("{path}/")];
    PathPatterns::whole(&Vec::from_iter(paths.iter().flat_map(spellings)))
}
