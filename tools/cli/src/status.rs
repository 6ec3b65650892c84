//! `spillway status`.

use std::io::{self, Write};

use serde_json::Value;
use spillway::admin::api::{Audit, Group, Order, Pool, Status};
use spillway::text::{printable, printable_json};
use spillway_sim::table;

use crate::remote::{Remote, scope};

const CHANGES_SHOWN: usize = 10;
/// Without `--pool`, the tables of slot time are shown for this many pools.
const POOLS_DETAILED: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: Remote,
    /// Show this pool alone
    #[arg(long, conflicts_with = "json")]
    pool: Option<String>,
    /// Print the admin API's own document, for scripts
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        if self.json {
            let status: Value = self.remote.get("status")?;
            return Ok(writeln!(out, "{}", printable_json(format!("{status:#}")))?);
        }
        let mut status: Status = self.remote.get("status")?;
        if let Some(name) = &self.pool {
            status.pools.retain(|it| it.name == *name);
            anyhow::ensure!(!status.pools.is_empty(), "this proxy has no pool {name:?}");
        }
        status
            .pools
            .sort_by_key(|it| (it.breakdown.suspects.is_empty(), is_open(it), !it.in_flight));
        write_summary(out, &status)?;
        write_pools(out, &status.pools)?;
        write_switches(out, &status)?;
        write_lists(out, &status)?;
        Ok(write_changes(out, &self.remote.get("audit")?)?)
    }
}

/// A proxy of an earlier release gives no state.
fn is_open(pool: &Pool) -> bool {
    matches!(pool.state.as_str(), "open" | "")
}

fn write_summary(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    let mut lines = Vec::new();
    for pool in &status.pools {
        let name = &pool.name;
        if !is_open(pool) {
            lines.push(format!("{name}: {}: {}.", pool.state, pool.reason));
        }
        let suspects = pool.breakdown.suspects.iter();
        lines.extend(suspects.map(|it| format!("{name}: {} {} {}.", it.kind, it.name, it.detail)));
    }
    let (revision, brownout) = (
        status.fleet.as_ref().map(|it| it.revision),
        &status.brownout.state,
    );
    lines.push(format!("Switches hold for {}.", scope(revision)));
    lines.push(format!(
        "Brownout: {brownout}. Class shed: {}.",
        status.shed.class
    ));
    let problem = status
        .fleet
        .as_ref()
        .and_then(|it| it.etcd.problem.as_ref());
    lines.extend(problem.map(|problem| format!("Switches may be out of date: {problem}.")));
    lines.extend(status.note.clone());
    lines
        .iter()
        .try_for_each(|line| writeln!(out, "{}", printable(line)))
}

fn write_pools(out: &mut dyn Write, pools: &[Pool]) -> io::Result<()> {
    write_table(out, pools, |it| {
        [
            ("POOL", it.name.clone()),
            ("MODE", it.mode.clone()),
            ("STATE", it.state.clone()),
            ("IN FLIGHT", it.in_flight.to_string()),
            ("LIMIT", or_dash(it.limit)),
            ("QUEUED", it.queue_depth.to_string()),
            ("P99 MS", rounded(it.latency_p99_ms)),
            ("SHED RATIO", rounded(it.shed_ratio)),
            ("BROWNOUT", it.brownout.state.clone()),
        ]
    })?;
    let groups = pools.iter().take(POOLS_DETAILED).flat_map(|pool| {
        let breakdown = &pool.breakdown;
        let lists = [
            ("endpoint", &breakdown.endpoints),
            ("caller", &breakdown.callers),
            ("host", &breakdown.hosts),
        ];
        lists
            .into_iter()
            .flat_map(move |(kind, list)| list.iter().map(move |it| (pool, kind, it)))
    });
    write_table(out, groups, |(pool, kind, it): (_, _, &Group)| {
        let percent = |share: f64| format!("{:.0}%", share * 100.0);
        let tenths = |number: f64| format!("{number:.1}");
        [
            ("POOL", pool.name.clone()),
            ("USED BY", format!("{kind} {}", it.name)),
            ("SLOT TIME", percent(it.share)),
            ("PER SECOND", tenths(it.rate)),
            ("MS NOW", or_dash(it.latency_ms.map(tenths))),
            ("MS CALM", or_dash(it.calm_latency_ms.map(tenths))),
            ("SHED", percent(it.shed_ratio)),
            ("FAILED", percent(it.error_ratio)),
        ]
    })
}

fn write_switches(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    let overruled = status
        .pools
        .iter()
        .filter_map(|it| Some((format!("pools/{}", it.name), it.order.as_ref()?)));
    write_orders(out, "OVERRULED POOL", overruled)?;
    write_table(out, &status.features, |it| {
        let until = it.order.as_ref().and_then(|order| order.expires.as_ref());
        [
            ("FEATURE", it.name.clone()),
            ("MODE", it.mode.clone()),
            ("STATE", it.switch.state.clone()),
            ("BY", or_dash(it.switch.cause.as_ref())),
            ("UNTIL", or_dash(until)),
            ("OWNER", or_dash(it.owner.as_ref())),
            ("EFFECT", or_dash(it.effect.as_ref())),
        ]
    })?;
    let unused = status
        .unused_orders
        .iter()
        .map(|it| (it.switch.clone(), &it.order));
    write_orders(out, "UNUSED ORDER", unused)?;
    write_table(out, &status.shed.rules, |it| {
        [
            ("SHED RULE", it.name.clone()),
            ("MODE", it.mode.clone()),
            ("STATE", it.switch.state.clone()),
            ("WHEN", or_dash(it.switch.when.as_ref())),
        ]
    })
}

fn write_orders<'a>(
    out: &mut dyn Write,
    heading: &'static str,
    orders: impl Iterator<Item = (String, &'a Order)>,
) -> io::Result<()> {
    write_table(out, orders, |(switch, it)| {
        [
            (heading, switch),
            ("STATE", it.state.clone()),
            ("WHO", it.who.clone()),
            ("UNTIL", or_dash(it.expires.as_ref())),
            ("REASON", it.reason.clone()),
        ]
    })
}

fn write_lists(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    write_table(out, &status.signals, |it| {
        [
            ("SIGNAL", it.name.clone()),
            ("VALUE", or_dash(it.value.map(rounded))),
            ("STALE", it.stale.to_string()),
            ("PROBLEM", or_dash(it.problem.as_ref())),
        ]
    })?;
    write_table(out, &status.throttled, |it| {
        [
            ("THROTTLED CALLER", it.caller.clone()),
            ("RULE", it.rule.clone()),
            ("COUNT", it.count.to_string()),
        ]
    })?;
    let proxies = status.fleet.iter().flat_map(|it| &it.proxies);
    write_table(out, proxies, |it| {
        [
            ("PROXY", it.name.clone()),
            ("REVISION", it.revision.to_string()),
        ]
    })
}

fn write_changes(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    let latest = audit.entries.rchunks(CHANGES_SHOWN).next();
    write_table(out, latest.unwrap_or_default(), |it| {
        [
            ("CHANGED AT", it.time.clone()),
            ("WHO", it.who.clone()),
            ("SWITCH", it.switch.clone()),
            ("FROM", it.before.clone()),
            ("TO", it.after.clone()),
            ("REASON", it.reason.clone()),
        ]
    })
}

/// `columns` gives an item's cells, each with its heading. No items print nothing.
fn write_table<T, const N: usize>(
    out: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    columns: impl Fn(T) -> [(&'static str, String); N],
) -> io::Result<()> {
    let mut rows = Vec::new();
    for cells in items.into_iter().map(columns) {
        if rows.is_empty() {
            writeln!(out)?;
            rows.push(cells.iter().map(|it| it.0.to_owned()).collect());
        }
        rows.push(cells.iter().map(|it| printable(&it.1)).collect());
    }
    table::write(out, &rows)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |it| it.to_string())
}

fn rounded(number: f64) -> String {
    ((number * 1000.0).round() / 1000.0).to_string()
}
