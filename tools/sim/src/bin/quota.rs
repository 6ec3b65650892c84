//! Prints how fleet quotas fare in virtual time, from three proxies to a thousand.

use spillway::time::{MINUTE, Micros, SECOND, as_seconds};
use spillway_sim::quota::{Demand, Fleet, Limit, Server};
use spillway_sim::table::Table;

struct Case {
    proxies: usize,
    shares: &'static [f64],
    callers: u32,
    limit: Limit,
    /// Demand over quota.
    load: f64,
    periods: u64,
}

impl Case {
    fn new(proxies: usize, hits: u32, period: Micros, load: f64) -> Self {
        let limit = Limit { hits, period };
        let periods = if proxies > 100 { 5 } else { 60 };
        Self {
            proxies,
            shares: &[],
            callers: 1,
            limit,
            load,
            periods,
        }
    }

    fn row(&self, server: Server) -> [String; 8] {
        let Self {
            proxies,
            shares,
            callers,
            limit,
            load,
            periods,
        } = *self;
        let seconds = as_seconds(limit.period);
        let quota = f64::from(limit.hits * callers);
        let demand = |periods| Demand {
            per_second: load * quota / seconds,
            duration: periods * limit.period,
            callers,
            shares: shares.to_vec(),
        };
        let mut fleet = Fleet::new(proxies, server, limit);
        fleet.play(&demand(3));
        let tally = fleet.play(&demand(periods));
        let offered = tally.offered as f64;
        [
            format!("{proxies} {shares:?}"),
            format!("{callers} × {} in {seconds} s", limit.hits),
            load.to_string(),
            format!("{server:?}"),
            format!(
                "{:.1}%",
                100.0 * tally.served as f64 / offered.min(quota * periods as f64)
            ),
            format!("{:.3}", tally.calls as f64 / offered),
            format!("{:.0}", tally.calls as f64 / (seconds * periods as f64)),
            format!("{:.1}%", 100.0 * tally.waited as f64 / offered),
        ]
    }
}

fn main() {
    let skewed = |case| Case {
        shares: &[90.0, 5.0, 5.0],
        ..case
    };
    let cases = [
        Case::new(3, 20, SECOND, 3.0),
        Case::new(3, 100, SECOND, 3.0),
        skewed(Case::new(3, 100, SECOND, 3.0)),
        Case::new(3, 1_000, SECOND, 3.0),
        skewed(Case::new(3, 1_000, SECOND, 3.0)),
        Case::new(3, 600, MINUTE, 3.0),
        Case::new(3, 100, SECOND, 0.8),
        Case::new(3, 1_000, SECOND, 0.8),
        Case::new(40, 2_000, SECOND, 3.0),
        Case::new(1_000, 100_000, SECOND, 0.8),
        Case::new(1_000, 100_000, SECOND, 3.0),
        Case::new(1_000, 5_000, SECOND, 0.8),
        Case::new(1_000, 5_000, SECOND, 3.0),
        Case {
            callers: 1_000,
            ..Case::new(1_000, 10, SECOND, 0.5)
        },
    ];
    let mut table = Table::new([
        "Proxies",
        "Quota",
        "Demand",
        "Server",
        "Served",
        "Calls per request",
        "Calls per second",
        "Waited",
    ]);
    for case in cases {
        for server in Server::ALL {
            table.push(case.row(server));
        }
    }
    print!("{table}");
}
