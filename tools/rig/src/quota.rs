//! A rate limit service on a real Redis, and the ways in which they fail.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Config, Process, free_port, wait_for_port};

pub struct QuotaService {
    /// `None` while stopped.
    pub server: Option<Process>,
    pub redis: Option<Process>,
    /// Where the server listens, and where it looks for Redis.
    pub port: u16,
    pub redis_port: u16,
    folder: TempDir,
}

impl QuotaService {
    /// The domain of all limits, and the cluster's name. As bare bytes it happens to be valid
    /// protobuf, which aborts an Envoy that is given it in place of a `GrpcService`.
    pub const NAME: &str = "quota-svc";

    /// Starts Redis, but not yet the server.
    pub async fn new(limits: &[Value]) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let limits = json!(limits).to_string();
        std::fs::write(folder.path().join("limits.yaml"), limits).expect("a writable folder");
        let mut service = Self {
            server: None,
            redis: None,
            port: free_port(),
            redis_port: free_port(),
            folder,
        };
        service.start_redis().await;
        service
    }

    /// The path of `spillway-quota-server`, which Cargo gives to tests and `make quota` to its benchmark.
    pub fn program() -> String {
        std::env::var("CARGO_BIN_EXE_spillway-quota-server").expect("the path of the quota server")
    }

    /// One of Limitador's limits, for each key of a rule that has a `per`.
    pub fn limit(rule: &str, hits: u32, seconds: u32) -> Value {
        json!({
            "namespace": Self::NAME,
            "max_value": hits,
            "seconds": seconds,
            "conditions": [format!("descriptors[0].rule == '{rule}'")],
            "variables": ["descriptors[0].key"],
        })
    }

    pub async fn start_redis(&mut self) {
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", ""]);
        command.args(["--port", &self.redis_port.to_string()]);
        self.redis = Some(Process::spawn(command.current_dir(self.folder.path())));
        wait_for_port(self.redis_port).await;
    }

    /// `redis_port` can be that of a link to Redis.
    pub async fn start_server(&mut self, redis_port: u16, arguments: &[&str]) {
        let mut command = Command::new(Self::program());
        command.arg(self.folder.path().join("limits.yaml"));
        command.args(["--listen", &format!("127.0.0.1:{}", self.port)]);
        command.args(["--redis", &format!("redis://127.0.0.1:{redis_port}")]);
        self.server = Some(Process::spawn(command.args(arguments)));
        wait_for_port(self.port).await;
    }

    /// Gives an Envoy the cluster for a server, or a link to one, on this port.
    pub fn cluster(config: Config, port: u16) -> Config {
        config.cluster(Self::NAME, port).http2_to(Self::NAME)
    }
}
