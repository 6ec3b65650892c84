//! One run, interval by interval.

use spillway::time::as_seconds;
use spillway_sim::{Outcome, Scenario};

pub fn print(scenario: &Scenario, outcome: &Outcome) {
    let names = scenario.loads.iter().map(|load| {
        format!(
            "{:>18}",
            format!("{}{}", load.name, if load.cause { " (cause)" } else { "" })
        )
    });
    println!("For each load: served/shed/late. Failed and marked requests are over all loads.");
    println!(
        "   time capacity   limit in flight  queue in service's  failed  marked  p50 ms {}",
        Vec::from_iter(names).join(" ")
    );
    for point in &outcome.timeline {
        let loads = point.loads.iter();
        let loads =
            loads.map(|it| format!("{:>18}", format!("{}/{}/{}", it.served, it.shed, it.late)));
        println!(
            "{:7.1} {:8.0} {:7} {:9} {:6} {:12} {:7} {:7} {:7.0} {}",
            point.at,
            point.capacity.min(99_999_999.0),
            point.limit,
            point.in_flight,
            point.queue_depth,
            point.service_queue,
            point.tally.failed,
            point.tally.degraded,
            point.tally.latency_ms(0.5),
            Vec::from_iter(loads).join(" "),
        );
    }
    for (proxy, log) in outcome.logs.iter().enumerate() {
        for (at, line) in log {
            println!("proxy {proxy} at {:.2} s: {line}", as_seconds(*at));
        }
    }
}
