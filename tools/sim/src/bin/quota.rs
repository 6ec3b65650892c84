//! Prints how fleet quotas fare in virtual time, from three proxies to a thousand.

use spillway::time::{MINUTE, Micros, SECOND, as_seconds};
use spillway_sim::quota::{Demand, Fleet, Limit, Server};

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

    fn print(&self, server: Server) {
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
        println!(
            "| {proxies} {shares:?} | {callers} × {} in {seconds} s | {load} | {server:?} | {:.1}% | {:.3} | {:.0} | {:.1}% |",
            limit.hits,
            100.0 * tally.served as f64 / offered.min(quota * periods as f64),
            tally.calls as f64 / offered,
            tally.calls as f64 / (seconds * periods as f64),
            100.0 * tally.waited as f64 / offered,
        );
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
    println!(
        "| Proxies | Quota | Demand | Server | Served | Calls per request | Calls per second | Waited |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for case in cases {
        for server in Server::ALL {
            case.print(server);
        }
    }
}
