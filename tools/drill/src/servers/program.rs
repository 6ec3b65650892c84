//! Starts and stops the programs in `tools/drill/servers`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spillway_rig::{Client, PATIENCE, Process, checkout, eventually, free_port, run};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A server on loopback, which stops when it is dropped.
pub struct Program {
    pub port: u16,
    daemon: Daemon,
    _database: Option<Database>,
}

impl Program {
    /// As many processes as gunicorn advises for one core.
    pub async fn flask() -> Result<Self> {
        Self::gunicorn(pinned(GUNICORN)?.arg("--workers=3"), "catalog:app").await
    }

    pub async fn node() -> Result<Self> {
        let port = free_port();
        let mut node = pinned("node")?;
        Self::start(node.args(["catalog.mjs", &port.to_string()]), port).await
    }

    /// It has more threads than connections, so requests wait for the pool.
    pub async fn postgres() -> Result<Self> {
        let database = Database::start().await?;
        let mut gunicorn = pinned(GUNICORN)?;
        gunicorn.arg("--threads=32").envs(database.address());
        let program = Self::gunicorn(&mut gunicorn, "orders:app").await?;
        Ok(Self {
            _database: Some(database),
            ..program
        })
    }

    pub async fn last_tier() -> Result<Self> {
        Self::gunicorn(pinned(GUNICORN)?.arg("--workers=3"), "tiers:last()").await
    }

    /// It mostly waits for the tier at `next_port`, so it has many threads and no core of its own.
    pub async fn calling_tier(next_port: u16) -> Result<Self> {
        let mut gunicorn = Command::new(folder().join(GUNICORN));
        let app = format!("tiers:caller({next_port})");
        Self::gunicorn(gunicorn.arg("--threads=128"), &app).await
    }

    async fn gunicorn(gunicorn: &mut Command, app: &str) -> Result<Self> {
        let port = free_port();
        gunicorn
            .env("PYTHONPYCACHEPREFIX", checkout(".cache/pycache"))
            .arg(format!("--bind=127.0.0.1:{port}"))
            // Longer than a drill, so that no connection closes just as Envoy reuses it.
            .arg("--keep-alive=75")
            .args(["--graceful-timeout=1", "--no-control-socket", app]);
        Self::start(gunicorn, port).await
    }

    async fn start(command: &mut Command, port: u16) -> Result<Self> {
        let mut daemon = Daemon(Process::spawn(command.current_dir(folder())));
        let answers = async || Client::new(port).get("/").try_send().await.is_ok();
        daemon.wait_until(answers).await?;
        Ok(Self {
            port,
            daemon,
            _database: None,
        })
    }

    pub fn log(&self) -> String {
        self.daemon.0.log()
    }
}

/// From [`folder`]. The Makefile installs it.
const GUNICORN: &str = "../../../.cache/servers/bin/gunicorn";

fn folder() -> PathBuf {
    checkout("tools/drill/servers")
}

/// Confines a server and its children to the last core that we may use. Its capacity then does not
/// depend on what Envoy and the clients leave of the others.
fn pinned(program: impl AsRef<OsStr>) -> Result<Command> {
    let status = fs::read_to_string("/proc/self/status").context("real servers need Linux")?;
    let cores = (status.lines()).find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let last = cores.and_then(|cores| cores.trim().rsplit([',', '-']).next());
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", last.context("no list of cores")?]);
    command.arg(program);
    Ok(command)
}

/// A process with children of its own, which would outlive it if it were simply killed.
struct Daemon(Process);

impl Daemon {
    async fn wait_until(&mut self, mut is_ready: impl AsyncFnMut() -> bool) -> Result<()> {
        eventually("a server to start", async || {
            self.0.has_exited() || is_ready().await
        })
        .await;
        ensure!(!self.0.has_exited(), "a server quit:\n{}", self.0.log());
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.0.has_exited() {
            return;
        }
        // To gunicorn, Node and PostgreSQL alike, this means "stop now".
        let interrupt = format!("kill -INT {}", self.0.pid());
        let _ = run(Command::new("sh").args(["-c", &interrupt]));
        let deadline = Instant::now() + PATIENCE;
        while !self.0.has_exited() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

struct Database {
    port: u16,
    _daemon: Daemon,
    _data: TempDir,
}

impl Database {
    async fn start() -> Result<Self> {
        let programs = PathBuf::from(run(Command::new("pg_config").arg("--bindir"))?.trim());
        let (data, port) = (TempDir::with_prefix("spillway-postgres-")?, free_port());
        let owner = match data.path().metadata()?.uid() {
            0 => NOBODY,
            us => us,
        };
        chown(&data, Some(owner), None)?;
        let as_owner = |program: &str| {
            let mut command = pinned(programs.join(program))?;
            command.uid(owner).current_dir(&data).env("PGDATA", ".");
            anyhow::Ok(command)
        };
        run(as_owner("initdb")?.args(["--username=postgres", "--auth=trust", "--no-sync"]))?;
        let mut postgres = as_owner("postgres")?;
        postgres
            .arg(format!("--port={port}"))
            .args(["--listen-addresses=127.0.0.1", "--unix-socket-directories="])
            // With one core, and no wait for a disk, its capacity is the same from run to run.
            .args(["--max-parallel-workers-per-gather=0", "--fsync=off"]);
        let mut database = Self {
            port,
            _daemon: Daemon(Process::spawn(&mut postgres)),
            _data: data,
        };
        let address = database.address();
        let psql = |flag: &str, value: &OsStr| {
            run(Command::new(programs.join("psql"))
                .envs(address.clone())
                .args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", flag])
                .arg(value))
        };
        let answers = async || psql("--command", "SELECT 1".as_ref()).is_ok();
        database._daemon.wait_until(answers).await?;
        psql("--file", folder().join("orders.sql").as_ref())?;
        Ok(database)
    }

    /// As variables for libpq.
    fn address(&self) -> [(&'static str, String); 4] {
        [
            ("PGHOST", "127.0.0.1".into()),
            ("PGPORT", self.port.to_string()),
            ("PGUSER", "postgres".into()),
            ("PGDATABASE", "postgres".into()),
        ]
    }
}
