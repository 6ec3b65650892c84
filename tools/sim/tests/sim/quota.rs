//! Fleet quotas against models of envoyproxy/ratelimit and Limitador.

use spillway::time::{MINUTE, Micros, SECOND};
use spillway_sim::quota::{Demand, Fleet, Limit, Server};

const SKEWED: &[f64] = &[90.0, 5.0, 5.0];

fn fleet(server: Server, hits: u32, period: Micros) -> Fleet {
    Fleet::new(3, server, Limit { hits, period })
}

fn demand(per_second: f64, duration: Micros, shares: &[f64]) -> Demand {
    Demand {
        per_second,
        duration,
        callers: 1,
        shares: shares.to_vec(),
    }
}

#[test]
fn under_three_times_the_demand_the_quota_is_served_with_few_calls() {
    for server in Server::ALL {
        for shares in [&[], SKEWED] {
            for (hits, seconds, windows) in [(100, 1, 20), (600, 60, 4)] {
                let period = seconds * SECOND;
                let per_second = 3.0 * f64::from(hits) / seconds as f64;
                let tally =
                    fleet(server, hits, period).play(&demand(per_second, windows * period, shares));
                let served = tally.served as f64 / (u64::from(hits) * windows) as f64;
                let case = format!("{server:?}, {shares:?}, {hits}: {tally:?}");
                assert!((0.95..=1.05).contains(&served), "{case}");
                assert!(tally.calls * 5 <= tally.offered, "{case}");
            }
        }
    }
}

#[test]
fn below_the_quota_nobody_is_refused_and_hardly_anybody_waits() {
    for server in Server::ALL {
        let mut fleet = fleet(server, 500, SECOND);
        fleet.play(&demand(1500.0, 2 * SECOND, &[]));
        let calm = demand(350.0, 2 * SECOND, &[]);
        fleet.play(&calm);
        let tally = fleet.play(&Demand {
            duration: 10 * SECOND,
            ..calm
        });
        assert_eq!(tally.served, tally.offered, "{server:?}");
        assert!(tally.waited * 100 < tally.offered, "{server:?}: {tally:?}");
    }
}

/// One large batch would make envoyproxy/ratelimit burn the quota, and Limitador overshoot it.
#[test]
fn a_sudden_burst_gets_about_the_quota() {
    for server in Server::ALL {
        let served = fleet(server, 300, MINUTE).burst(900).served;
        assert!((285..=315).contains(&served), "{server:?}: {served}");
    }
}

#[test]
fn a_small_quota_is_exact_for_a_caller_who_takes_turns() {
    for server in Server::ALL {
        let tally = fleet(server, 10, MINUTE).play(&demand(2.0, 50 * SECOND, &[]));
        assert_eq!(tally.served, 10, "{server:?}");
    }
}

#[test]
fn little_is_stranded_when_a_caller_moves_to_another_proxy() {
    for server in Server::ALL {
        let mut fleet = fleet(server, 1_000, MINUTE);
        let first = fleet.play(&demand(100.0, 5 * SECOND, &[1.0]));
        let second = fleet.play(&demand(100.0, 10 * SECOND, &[0.0, 1.0]));
        let served = first.served + second.served;
        assert!((930..=1_000).contains(&served), "{server:?}: {served}");
    }
}
