//! Recorded requests to a language model, against a model of a server that batches them.

use std::path::Path;

use rayon::prelude::*;
use serde_json::{Value, json};
use spillway::policy::Policy;
use spillway_sim::{Contention, Load, Recorded, Scenario, Seconds, Service, Simulation, Work};

/// A step of the batch makes one token for each request in it. It takes this long for one request,
/// and `DRAG` of that longer for each further one.
const STEP: Seconds = 0.02;
const DRAG: f64 = 0.01;
const BATCH: u32 = 64;
/// Input tokens that are read in the time of one step.
const INPUT_PER_STEP: f64 = 200.0;
/// For a whole reply. The longest takes about half of it in a full batch.
const DEADLINE: Seconds = 60.0;
/// The trace is slowed to half of the server's capacity for so long, and then sped up to three times.
const CALM: Seconds = 120.0;
const LIMITS: [u32; 8] = [32, 48, 64, 72, 80, 96, 128, 192];

pub fn sweep(file: &Path) -> Result<(), String> {
    let text = std::fs::read_to_string(file).map_err(|it| format!("{}: {it}", file.display()))?;
    let row =
        |(index, row)| read(row).ok_or(format!("row {} is not a time and two counts", index + 1));
    let rows = text.lines().enumerate().skip(1).map(row);
    let scenario = scenario(rows.collect::<Result<_, _>>()?).ok_or("the trace is too short")?;

    let fixed = |limit| json!({"concurrency": {"algorithm": "fixed", "limit": limit}});
    let mut policies = vec![json!({"concurrency": {"algorithm": "none"}}), json!({})];
    policies.extend(LIMITS.map(fixed));
    println!("| Policy | Useful work | Served | Median latency |\n|---|---|---|---|");
    let rows: Vec<_> = policies.par_iter().map(|it| play(&scenario, it)).collect();
    println!("{}", rows.join("\n"));
    Ok(())
}

/// Its time counts from 1970.
fn read(row: &str) -> Option<Recorded> {
    let mut fields = row.split(',');
    let at = humantime::parse_rfc3339_weak(fields.next()?).ok()?;
    let mut count = || fields.next()?.trim().parse::<u32>().ok().map(f64::from);
    Some(Recorded {
        at: at.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs_f64(),
        work: STEP * (count()? / INPUT_PER_STEP + count()?),
    })
}

fn scenario(mut requests: Vec<Recorded>) -> Option<Scenario> {
    requests.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (first, last, count) = (
        requests.first()?.at,
        requests.last()?.at,
        requests.len() as f64,
    );
    let mean_work = requests.iter().map(|it| it.work).sum::<f64>() / count;
    let service = Service {
        workers: BATCH,
        work: Work::of(mean_work * 1e3),
        contention: Contention::Batch { drag: DRAG },
        ..Service::default()
    };
    // At this speed the trace would just fill the server.
    let stretch = count / (last - first) / service.capacity();
    for request in &mut requests {
        let at = (request.at - first) * stretch;
        request.at = (at / 0.5)
            .min(CALM + (at - 0.5 * CALM) / 3.0)
            .max(at.min(0.5 * CALM) / 0.5);
    }
    let seconds = Some(requests.last()?.at).filter(|&it| it > CALM + DEADLINE)?;
    let load = Load {
        replay: requests.into(),
        headers_first: true,
        callers: 10_000,
        deadline: DEADLINE,
        ..Load::default()
    };
    Some(Scenario {
        seconds: seconds + 1.0,
        judged_from: CALM,
        interval: 10.0,
        services: vec![service],
        loads: vec![load],
        ..Scenario::default()
    })
}

fn play(scenario: &Scenario, policy: &Value) -> String {
    let loaded = Policy::from_plugin_config(policy.to_string().as_bytes());
    let outcome = Simulation::new(scenario, loaded.expect("the policy is valid")).finish();
    let total = outcome.total;
    let service = &scenario.services[0];
    let possible = service.capacity() * service.work.mean() * (scenario.seconds - CALM);
    let (useful, served) = (total.useful_work / possible, total.served_share());
    let median = total.latency_ms(0.5) / 1e3;
    format!(
        "| `{policy}` | {:.1}% | {:.1}% | {median:.1} s |",
        100.0 * useful,
        100.0 * served
    )
}
