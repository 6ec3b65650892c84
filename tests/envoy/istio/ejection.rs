//! A calling proxy with outlier detection does not take the filter's refusals for a sick pod.

use serde_json::{Value, json};
use spillway_rig::{Call, Config, Envoy, Service};

use super::deployed;
use super::mesh::Manifest;
use crate::incident::{OPERATOR, OPERATOR_SHA256, admin_call};
use crate::support::start_with_http2;

/// Three times as many as Envoy's outlier detection allows in a row.
const REFUSALS: usize = 15;

/// A pod with one slot and a killed feature, and a sidecar that calls it.
struct Mesh {
    caller: Envoy,
    pod: Envoy,
    service: Service,
}

impl Mesh {
    fn add_to(policy: &mut Value) {
        policy["concurrency"] = json!({"algorithm": "fixed", "limit": 1});
        policy["queue"] = json!({"size": 0});
        policy["features"] = json!([{"name": "reviews", "match": {"path_prefix": "/reviews"}}]);
        let token = json!({"name": "oncall", "role": "operator", "sha256": OPERATOR_SHA256});
        policy["admin"] = json!({"tokens": [token]});
    }

    async fn plain() -> Self {
        let mut policy = json!({});
        Self::add_to(&mut policy);
        Self::start(Config::new(policy)).await
    }

    async fn start(pod: Config) -> Self {
        let (pod, service) = start_with_http2(pod.workers(1)).await;
        let kill = "features/reviews?state=killed&reason=test";
        assert_eq!(admin_call(&pod, "PUT", kill, OPERATOR).await.status, 200);
        // What Istio makes of a DestinationRule's `outlierDetection: {maxEjectionPercent: 100}`.
        let ejecting = json!({
            "outlier_detection": {"max_ejection_percent": 100, "base_ejection_time": "600s"},
            "common_lb_config": {"healthy_panic_threshold": {"value": 0}},
        });
        let caller = Config::without_filter().workers(1).upstream(pod.port());
        let caller = caller
            .http2_to("service")
            .patch_cluster("service", ejecting);
        Self {
            caller: caller.start().await,
            pod,
            service,
        }
    }

    /// A POST and a gRPC call.
    fn writes(&self, path: &str) -> [Call; 2] {
        [self.caller.post(path, "body"), self.caller.grpc(path)]
    }

    async fn expect_refusals_to_eject_nothing(&self, path: &str, reason: &str) {
        for (call, status) in self
            .writes(path)
            .into_iter()
            .zip([(429, None), (200, Some(8))])
        {
            for _ in 0..REFUSALS {
                let reply = call.clone().await;
                assert_eq!((reply.status, reply.grpc_status()), status, "{reply:?}");
                assert!(reply.header(reason).is_some(), "{reply:?}");
            }
        }
        assert_eq!(self.ejections().await, 0);
    }

    async fn ejections(&self) -> u64 {
        let stat = "cluster.service.outlier_detection.ejections_enforced_total";
        self.caller.stat(stat).await
    }
}

#[tokio::test]
async fn killed_writes_eject_nothing_under_any_policy() {
    let mesh = Mesh::plain().await;
    mesh.expect_refusals_to_eject_nothing("/reviews/Add", "x-feature-disabled")
        .await;
    assert_eq!(mesh.caller.get("/checkout").await.status, 200);
}

#[tokio::test]
async fn shedding_ejects_nothing_under_the_istio_manifests() {
    for name in ["sidecar", "traffic-extension", "waypoint", "gateway"] {
        let mut manifest = Manifest::shipped(&format!("{name}.yaml")).enforcing();
        Mesh::add_to(manifest.policy());
        let mesh = Mesh::start(deployed(&mut manifest)).await;
        let running = mesh.caller.get("/").hold().spawn();
        mesh.service.wait_for_held(1).await;

        mesh.expect_refusals_to_eject_nothing("/shop.Cart/Add", "x-shed")
            .await;
        mesh.service.release_all();
        assert_eq!(running.await.status, 200);
    }
}

/// This is why the manifests set `responses.shed`.
#[tokio::test]
async fn the_503_of_plain_envoy_does_eject() {
    let mesh = Mesh::plain().await;
    let _running = mesh.caller.get("/").hold().spawn();
    mesh.service.wait_for_held(1).await;

    let tally = mesh.caller.get("/").times(REFUSALS).tally().await;
    assert_eq!(tally, [(503, REFUSALS)]);
    spillway_rig::eventually_eq("ejections", 1, async || mesh.ejections().await).await;
}

#[tokio::test]
async fn only_a_critical_request_is_retried_and_only_under_the_policy_of_the_guide() {
    let mut manifest = Manifest::shipped("sidecar.yaml").enforcing();
    Mesh::add_to(manifest.policy());
    let mesh = Mesh::start(deployed(&mut manifest)).await;
    let _running = mesh.pod.get("/").hold().spawn();
    mesh.service.wait_for_held(1).await;

    let of_istio = json!({"retry_on": "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes"});
    let of_guide = json!({"retry_on": "resource-exhausted,retriable-status-codes", "retriable_status_codes": [429]});
    for (policy, retries) in [(of_istio, 0), (of_guide, 2)] {
        let route = json!({"match": {"prefix": "/"}, "route": {"cluster": "service", "retry_policy": policy}});
        let caller = Config::without_filter().upstream(mesh.pod.port());
        let caller = caller.http2_to("service").route(route).start().await;
        for (path, expected) in [("/shop.Cart/Add", 0), ("/checkout/Pay", retries)] {
            for call in [caller.get(path), caller.grpc(path)] {
                assert!(call.await.header("x-shed").is_some());
            }
            let retried = caller.stat("cluster.service.upstream_rq_retry").await;
            assert_eq!(retried, expected, "{path} under {policy}");
        }
    }
}
