//! A real etcd on loopback.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Client, Process, eventually, free_port, run};

const ROOT: &str = "root:root-password";
const TLS_FLAGS: [&str; 4] = [
    "--cert-file=server.pem",
    "--key-file=key.pem",
    "--trusted-ca-file=trusted.pem",
    "--client-cert-auth",
];
const TLS_CLIENT_FLAGS: [&str; 3] = ["--cert=server.pem", "--key=key.pem", "--cacert=server.pem"];

/// One member.
pub struct Etcd {
    port: u16,
    /// For `/health`, which is never behind TLS.
    metrics: Client,
    has_tls: bool,
    name: String,
    /// Every member's name and peer URL.
    cluster: String,
    peer_url: String,
    flags: Vec<String>,
    has_users: bool,
    process: Option<Process>,
    folder: TempDir,
}

impl Etcd {
    pub async fn start() -> Self {
        Self::with_flags(&[]).await
    }

    /// Flags can name `jwt.key`, an RSA key. Unless one says otherwise, passwords are cheap to check.
    pub async fn with_flags(flags: &[&str]) -> Self {
        let mut etcd = Self::unstarted("default", flags);
        if flags.iter().any(|flag| flag.contains("jwt.key")) {
            let mut openssl = etcd.command("openssl");
            run(openssl.args(["genrsa", "-out", "jwt.key", "2048"])).expect("a key");
        }
        etcd.restart().await;
        etcd
    }

    /// The members of a cluster that takes only clients with the certificate `client`. Both
    /// certificates are as [`crate::self_signed`] gives them.
    pub async fn with_tls(size: usize, server: &str, client: &str) -> Vec<Self> {
        let member = |number| Self::unstarted(&format!("member-{number}"), &TLS_FLAGS);
        let mut members = Vec::from_iter((0..size).map(member));
        let cluster = Vec::from_iter(members.iter().map(|it| it.cluster.as_str())).join(",");
        for member in &mut members {
            // The JSON gateway calls its own member, with the server's certificate.
            let [(key, own), (_, clients)] =
                [server, client].map(|pem| pem.split_at(pem.find("-----BEGIN CERT").unwrap_or(0)));
            let trusted = [own, clients].concat();
            for (name, text) in [
                ("key.pem", key),
                ("server.pem", own),
                ("trusted.pem", &trusted),
            ] {
                std::fs::write(member.folder.path().join(name), text)
                    .expect("a certificate's file");
            }
            (member.has_tls, member.cluster) = (true, cluster.clone());
            member.spawn();
        }
        for member in &mut members {
            member.wait_for_health().await;
        }
        members
    }

    fn unstarted(name: &str, flags: &[&str]) -> Self {
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        Self {
            port: free_port(),
            metrics: Client::new(free_port()),
            has_tls: false,
            name: name.into(),
            cluster: format!("{name}={peer_url}"),
            peer_url,
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            has_users: false,
            process: None,
            folder: TempDir::with_prefix("spillway-etcd-").expect("a temporary folder"),
        }
    }

    fn url(&self) -> String {
        let scheme = if self.has_tls { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("etcd is running")
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts it again, on the same port and with the same data.
    pub async fn restart(&mut self) {
        self.stop();
        self.spawn();
        self.wait_for_health().await;
    }

    fn spawn(&mut self) {
        let url = self.url();
        // A member on its own cannot lose an election to a busy machine.
        let timers = ["--heartbeat-interval=20", "--election-timeout=100"];
        let process = Process::spawn(
            self.command("etcd")
                .args(self.member_flags())
                .args([
                    "--listen-client-urls",
                    &url,
                    "--advertise-client-urls",
                    &url,
                ])
                .args(["--listen-peer-urls", &self.peer_url, "--bcrypt-cost=4"])
                .args(["--listen-metrics-urls", &self.metrics.url("")])
                .args(timers.iter().filter(|_| !self.cluster.contains(',')))
                .args(&self.flags),
        );
        self.process = Some(process);
    }

    async fn wait_for_health(&mut self) {
        let process = self.process.as_mut().expect("etcd is running");
        eventually("etcd to start", async || {
            assert!(!process.has_exited(), "etcd quit");
            let health = self.metrics.get("/health").try_send().await;
            health.is_ok_and(|reply| reply.status == 200)
        })
        .await;
    }

    /// Starts it again with no keys and no users.
    pub async fn wipe(&mut self) {
        self.lose_data();
        self.has_users = false;
        self.restart().await;
    }

    pub fn back_up(&self) {
        self.ctl(&["snapshot", "save", "backup"]);
    }

    /// Starts it again from what [`Self::back_up`] saved.
    pub async fn restore(&mut self) {
        self.lose_data();
        let mut etcdctl = self.command("etcdctl");
        etcdctl.args(["snapshot", "restore", "backup"]);
        run(etcdctl.args(self.member_flags())).expect("a backup");
        self.restart().await;
    }

    /// Turns authentication on, with a user who may `read` or `readwrite` under `prefix`.
    pub fn require_login(&mut self, (user, password): (&str, &str), right: &str, prefix: &str) {
        self.ctl(&["user", "add", ROOT]);
        self.ctl(&["user", "grant-role", "root", "root"]);
        self.ctl(&["user", "add", user, "--new-user-password", password]);
        self.ctl(&["role", "add", user]);
        self.ctl(&["role", "grant-permission", user, "--prefix", right, prefix]);
        self.ctl(&["user", "grant-role", user, user]);
        self.ctl(&["auth", "enable"]);
        self.has_users = true;
    }

    pub fn put(&self, key: &str, value: &str) {
        self.ctl(&["put", "--", key, value]);
    }

    /// The values of the keys that begin so, in the keys' order. Each is one line of JSON.
    pub fn values(&self, prefix: &str) -> Vec<Value> {
        let lines = self.ctl(&["get", "--prefix", "--print-value-only", prefix]);
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| Value::from(line));
        lines.lines().map(parse).collect()
    }

    /// Runs `etcdctl` as root, and returns what it printed.
    pub fn ctl(&self, arguments: &[&str]) -> String {
        let mut etcdctl = self.command("etcdctl");
        etcdctl
            .args(["--endpoints", &self.url()])
            .args(["--dial-timeout=60s", "--command-timeout=60s"])
            .args(TLS_CLIENT_FLAGS.iter().filter(|_| self.has_tls))
            .args(self.has_users.then_some(format!("--user={ROOT}")));
        run(etcdctl.args(arguments)).unwrap_or_else(|error| panic!("{error:#}"))
    }

    fn lose_data(&mut self) {
        self.stop();
        std::fs::remove_dir_all(self.folder.path().join("data")).expect("etcd's data");
    }

    fn member_flags(&self) -> [String; 4] {
        [
            "--data-dir=data".into(),
            format!("--name={}", self.name),
            format!("--initial-cluster={}", self.cluster),
            format!("--initial-advertise-peer-urls={}", self.peer_url),
        ]
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command
    }
}
