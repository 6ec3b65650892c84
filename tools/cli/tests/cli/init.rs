use std::fs;
use std::path::Path;
use std::process::Command;

use spillway_rig::{
    Client, Config, Envoy, Install, Process, Service, Way, eventually, free_port, module, run,
    wait_for_port, yaml,
};
use tempfile::TempDir;

use super::{Run, spillway};

/// With a file that only begins as a module does.
fn init_in(folder: &Path, arguments: &[&str]) -> Run {
    let module = folder.join("filter.wasm");
    fs::write(&module, b"\0asm").unwrap();
    spillway(
        &[&["init", "--module", module.to_str().unwrap()], arguments].concat(),
        "",
    )
}

fn config(arguments: &[&str]) -> Run {
    init_in(
        TempDir::new().unwrap().path(),
        &[&["-o", "-"], arguments].concat(),
    )
}

/// Runs what `init` writes for these ports.
async fn start(upstreams: &[u16], flags: &[&str]) -> Envoy {
    let envoy =
        Config::without_filter().file("spillway.wasm", fs::read(module::shipped()).unwrap());
    let upstreams =
        Vec::from_iter(upstreams.iter().map(|port| format!("localhost:{port}"))).join(",");
    let listen = format!("127.0.0.1:{}", envoy.port());
    let written =
        config(&[&["--upstream", &upstreams, "--listen", &listen], flags].concat()).printed();
    let path = written
        .split('"')
        .find(|it| it.ends_with("filter.wasm"))
        .unwrap();
    let written = written.replace(path, "spillway.wasm");
    envoy
        .edit(move |bootstrap| *bootstrap = yaml(&written))
        .start()
        .await
}

/// Runs `init` in `folder`, adds a limit as a user would, and runs the printed command that begins
/// with `program`, in another folder.
pub async fn expect_protection(command: &Path, folder: &Path, program: &str, flags: &[&str]) {
    let (service, port, admin) = (Service::start(), free_port(), free_port());
    let addresses = [
        ("upstream", service.port()),
        ("listen", port),
        ("admin", admin),
    ];
    let addresses = addresses.map(|(flag, port)| format!("--{flag}=127.0.0.1:{port}"));
    let printed = run(Command::new(command)
        .arg("init")
        .args(addresses)
        .args(flags)
        .current_dir(folder))
    .unwrap();
    let path = folder.join("envoy.yaml");
    let uncommented = fs::read_to_string(&path)
        .unwrap()
        .replace("# rate_limits", "rate_limits");
    fs::write(
        &path,
        uncommented.replace("#   - {name: login", "  - {name: login"),
    )
    .unwrap();
    run(Command::new(command).args(["check", "--strict"]).arg(&path)).unwrap();

    let line = printed
        .lines()
        .map(str::trim)
        .find(|it| it.starts_with(program))
        .unwrap();
    let name = format!("spillway-init-{port}");
    let line = match program {
        "envoy " => line.replacen(
            "envoy",
            &format!("'{}'", Install::get(Way::Binary).unwrap()),
            1,
        ),
        _ => line
            .replace("--rm", &format!("--rm --name {name}"))
            .replace(
                "envoyproxy/envoy:v1.40.2",
                &Install::get(Way::Docker).unwrap().to_string(),
            ),
    };
    let _container = (program != "envoy ").then(|| Container(name));
    let _envoy = Process::spawn(
        Command::new("sh")
            .args(["-c", &format!("exec {line}")])
            .current_dir("/"),
    );
    wait_for_port(port).await;
    let logins = Client::new(port).post("/login", "").times(6);
    assert_eq!(logins.tally().await, [(200, 5), (429, 1)]);
    eventually("a labelled metric", async || {
        let stats = Client::new(admin).get("/stats/prometheus").await.text();
        stats.contains("outcome=\"throttled\"")
    })
    .await;
}

struct Container(String);

impl Drop for Container {
    fn drop(&mut self) {
        // It fails only if the container has gone already.
        let _ = run(Command::new("docker").args(["rm", "--force", &self.0]));
    }
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn the_printed_docker_command_protects_a_service() {
    let folder = TempDir::with_prefix("a user's folder").unwrap();
    let flags = ["--module", module::shipped().to_str().unwrap()];
    let command = Path::new(env!("CARGO_BIN_EXE_spillway"));
    expect_protection(command, folder.path(), "docker run", &flags).await;
}

#[tokio::test]
async fn a_replica_that_fails_is_taken_out() {
    let healthy = [Service::start(), Service::start()];
    let envoy = start(&[healthy[0].port(), healthy[1].port(), free_port()], &[]).await;
    eventually("fifty good answers in a row", async || {
        envoy.get("/").times(50).tally().await == [(200, 50)]
    })
    .await;
    assert!(healthy.iter().all(|it| !it.seen().is_empty()));
}

#[tokio::test]
async fn with_http2_a_grpc_call_gets_through() {
    let service = Service::start();
    let envoy = start(&[service.port()], &["--http2"]).await;
    let reply = envoy.grpc("/shop.Cart/Add").reply_status(5).await;
    assert_eq!(reply.grpc_status(), Some(5));
}

#[test]
fn every_form_of_the_file_passes_a_strict_check() {
    for (flags, summary) in [
        (&[][..], "enforces"),
        (
            &[
                "--observe",
                "--http2",
                "--upstream=[::1]:81",
                "--listen=[::]:80",
            ],
            "only observes",
        ),
    ] {
        let written = config(&[&["--upstream=orders:80"], flags].concat()).printed();
        let verdict = spillway(&["check", "--strict", "-"], written).printed();
        assert!(
            verdict.ends_with(&format!("ok: the policy {summary}\n")),
            "{verdict}"
        );
    }
}

#[test]
fn an_upstream_is_read_as_users_type_it_or_refused() {
    for typed in ["orders:80", " Orders:80 ", "http://orders:80/"] {
        let written = config(&["--upstream", typed]).printed();
        assert!(
            written.contains("{address: \"orders\", port_value: 80}"),
            "{typed}"
        );
    }
    for typed in [
        "", "orders", "8080", ":8080", "a:0", "a:65536", "::1:80", "a:80/v1", "1.2.3:80",
        "a\"}:80", "u@a:80",
    ] {
        let run = config(&["--upstream", typed]);
        assert!(
            run.code == 2 && run.errors.contains("expected HOST:PORT"),
            "{typed}: {run:?}"
        );
    }
    assert!(config(&["--upstream=https://a:443"]).errors.contains("TLS"));
    for own in ["localhost:10000", "127.0.0.1:9901"] {
        assert!(
            config(&["--upstream", own])
                .complaint()
                .contains("Envoy itself")
        );
    }
}

#[test]
fn no_file_is_lost_and_no_config_names_a_module_that_is_not_one() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("envoy.yaml");
    fs::write(&path, "mine").unwrap();
    let arguments = ["--upstream=a:80", "--output", path.to_str().unwrap()];
    assert!(
        init_in(folder.path(), &arguments)
            .complaint()
            .contains("--force")
    );
    let with_module =
        |module: &[&str]| spillway(&[&["init", "--force"], &arguments[..], module].concat(), "");
    assert!(with_module(&[]).complaint().contains("--module"));
    assert!(
        with_module(&["--module", arguments[2]])
            .complaint()
            .contains("not a WebAssembly module")
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
    init_in(folder.path(), &[&arguments[..], &["--force"]].concat()).printed();
    assert!(
        fs::read_to_string(&path)
            .unwrap()
            .contains("static_resources")
    );
}
