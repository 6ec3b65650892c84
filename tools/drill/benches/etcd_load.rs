//! Prints the load that a fleet puts on etcd.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Parser;
use spillway::admin::Operation;
use spillway::degrade::Position;
use spillway::time::{Micros, SECOND, as_seconds};
use spillway_drill::Seconds;
use spillway_drill::cost::process::cpu_time;
use spillway_drill::table::Table;
use spillway_rig::Etcd;
use spillway_rig::etcd_sim::{Exchange, Fate, Fleet, Kind, PREFIX, Setup, order};

const LOGIN: (&str, &str) = ("spillway", "password");
const LOGINS_TIMED: usize = 20;

/// Prints the load that a fleet puts on a real etcd, with authentication on.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1000)]
    proxies: usize,
}

struct Bench {
    etcd: Etcd,
    fleet: Fleet,
    /// When the phase began, and etcd's CPU time by then.
    began: (Micros, Seconds),
    table: Table,
}

impl Bench {
    async fn start(flags: &[&str], proxies: usize) -> Result<Self> {
        let mut etcd = Etcd::with_flags(flags).await;
        etcd.require_login(LOGIN, "readwrite", PREFIX);
        let setup = Setup {
            login: Some(LOGIN),
            ..Setup::default()
        };
        Ok(Self {
            fleet: Fleet::new(&etcd, proxies, &setup),
            began: (0, cpu_time(etcd.process().pid())?),
            etcd,
            table: Table::new([
                "Phase",
                "Seconds",
                "Reads",
                "Writes",
                "Lease renewals",
                "Logins",
                "Calls in the busiest second",
                "kB/s",
                "etcd's CPU",
            ]),
        })
    }

    /// Ends a phase, and returns its length, its calls and the CPU time that etcd spent on it.
    fn lap(&mut self) -> Result<(Seconds, Vec<Exchange>, Seconds)> {
        let now = (self.fleet.now(), cpu_time(self.etcd.process().pid())?);
        let (start, cpu) = std::mem::replace(&mut self.began, now);
        let calls = std::mem::take(&mut self.fleet.exchanges);
        Ok((as_seconds(now.0 - start), calls, now.1 - cpu))
    }

    fn report(&mut self, phase: &str) -> Result<()> {
        let (seconds, calls, cpu) = self.lap()?;
        let rates = Kind::ALL.map(|kind| {
            let count = calls.iter().filter(|call| call.kind == kind).count();
            format!("{:.0}", count as f64 / seconds)
        });
        let mut by_second = BTreeMap::<_, usize>::new();
        for call in &calls {
            *by_second.entry(call.at / SECOND).or_default() += 1;
        }
        let bytes: usize = calls.iter().map(|call| call.bytes).sum();
        let mut row = vec![phase.to_owned(), format!("{seconds:.1}")];
        row.extend(rates);
        row.push(by_second.values().max().unwrap_or(&0).to_string());
        row.push(format!("{:.0}", bytes as f64 / 1e3 / seconds));
        row.push(format!("{:.2}", cpu / seconds));
        self.table.push(row);
        Ok(())
    }

    async fn flip(&mut self, feature: usize) -> Micros {
        let (status, reply) = self.fleet.write(0, order(feature, Position::Killed)).await;
        assert_eq!(status, 200, "{reply}");
        self.fleet.spread(feature, Position::Killed).await
    }

    async fn watch_dashboard(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let operations = [
                Operation::Status(Box::default()),
                Operation::Audit(Vec::new()),
            ];
            self.fleet.ask_at_once(operations.map(|it| (0, it))).await;
            self.fleet.run(SECOND).await;
        }
    }
}

/// The fleet's logins are made cheap, or hashing would be most of the run.
async fn cost_of_a_login() -> Result<Seconds> {
    let mut bench = Bench::start(&["--bcrypt-cost=10"], LOGINS_TIMED).await?;
    bench.fleet.run(SECOND / 2).await;
    Ok(bench.lap()?.2 / LOGINS_TIMED as f64)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Options { proxies } = Options::parse();
    println!("{proxies} proxies. Calls are per second, and CPU is in cores.\n");
    let mut bench = Bench::start(&[], proxies.max(1)).await?;
    bench.fleet.run(5 * SECOND).await;
    bench.report("All start at once")?;
    bench.fleet.run(40 * SECOND).await;
    bench.report("At rest")?;

    let spread = bench.flip(0).await;
    bench.fleet.run((2 * SECOND).saturating_sub(spread)).await;
    bench.report("A flip")?;
    bench.watch_dashboard(10).await;
    bench.report("A dashboard is open")?;

    bench.fleet.set_fate(Fate::Lost);
    bench.fleet.run(30 * SECOND).await;
    bench.report("etcd does not answer")?;
    bench.fleet.set_fate(Fate::Answered);
    let after_outage = bench.flip(1).await;
    bench.report("It answers again")?;

    bench.etcd.restart().await;
    bench.lap()?;
    let after_restart = bench.flip(2).await;
    bench.report("It restarts, which ends all tokens")?;

    print!("{}", bench.table);
    let [spread, after_outage, after_restart] =
        [spread, after_outage, after_restart].map(as_seconds);
    println!(
        "\nA flip reached the last proxy in {spread:.2} s; in {after_outage:.1} s just after the \
         outage, and in {after_restart:.1} s just after the restart."
    );
    let login = cost_of_a_login().await? * 1e3;
    println!("At etcd's default bcrypt cost, each login takes {login:.0} ms of CPU more.");
    Ok(())
}
