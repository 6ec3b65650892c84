//! `spillway status`.

use std::io::{self, Write};

use serde_json::Value;

use crate::remote::{Remote, scope, text};
use crate::table;

const CHANGES_SHOWN: usize = 10;

/// Each table's list in the document, then the heading and the field of each column.
const TABLES: [(&str, &[(&str, &str)]); 6] = [
    (
        "/pools",
        &[
            ("POOL", "/name"),
            ("MODE", "/mode"),
            ("IN FLIGHT", "/in_flight"),
            ("LIMIT", "/limit"),
            ("QUEUED", "/queue_depth"),
            ("P99 MS", "/latency_p99_ms"),
            ("SHED RATIO", "/shed_ratio"),
            ("BROWNOUT", "/brownout/state"),
        ],
    ),
    (
        "/features",
        &[
            ("FEATURE", "/name"),
            ("MODE", "/mode"),
            ("STATE", "/state"),
            ("BY", "/cause"),
            ("UNTIL", "/order/expires"),
            ("OWNER", "/owner"),
            ("EFFECT", "/effect"),
        ],
    ),
    (
        "/shed/rules",
        &[
            ("SHED RULE", "/name"),
            ("MODE", "/mode"),
            ("STATE", "/state"),
            ("WHEN", "/when"),
        ],
    ),
    (
        "/signals",
        &[
            ("SIGNAL", "/name"),
            ("VALUE", "/value"),
            ("STALE", "/stale"),
            ("PROBLEM", "/problem"),
        ],
    ),
    (
        "/throttled",
        &[
            ("THROTTLED CALLER", "/caller"),
            ("RULE", "/rule"),
            ("COUNT", "/count"),
        ],
    ),
    ("/proxies", &[("PROXY", "/name"), ("REVISION", "/revision")]),
];

const CHANGES: [(&str, &str); 6] = [
    ("CHANGED AT", "/time"),
    ("WHO", "/who"),
    ("SWITCH", "/switch"),
    ("FROM", "/before"),
    ("TO", "/after"),
    ("REASON", "/reason"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: Remote,
    /// Print the admin API's own document, for scripts
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let status = self.remote.get("status")?;
        if self.json {
            return Ok(writeln!(out, "{status:#}")?);
        }
        writeln!(out, "Switches hold for {}.", scope(&status))?;
        let (brownout, shed) = (&status["brownout"]["state"], &status["shed"]["class"]);
        writeln!(
            out,
            "Brownout: {}. Class shed: {}.",
            text(brownout),
            text(shed)
        )?;
        if status["note"].is_string() {
            writeln!(out, "{}", text(&status["note"]))?;
        }
        for (list, columns) in TABLES {
            write_table(out, items(&status, list), columns)?;
        }
        let audit = self.remote.get("audit")?;
        let mut latest = items(&audit, "/entries").rchunks(CHANGES_SHOWN);
        Ok(write_table(
            out,
            latest.next().unwrap_or_default(),
            &CHANGES,
        )?)
    }
}

fn items<'a>(document: &'a Value, pointer: &str) -> &'a [Value] {
    let list = document.pointer(pointer).and_then(Value::as_array);
    list.map_or(&[], Vec::as_slice)
}

fn write_table(out: &mut dyn Write, items: &[Value], columns: &[(&str, &str)]) -> io::Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let mut rows = vec![
        columns
            .iter()
            .map(|(heading, _)| heading.to_string())
            .collect(),
    ];
    for item in items {
        let fields = columns.iter().map(|(_, field)| item.pointer(field));
        rows.push(
            fields
                .map(|field| cell(field.unwrap_or(&Value::Null)))
                .collect(),
        );
    }
    writeln!(out)?;
    table::write(out, &rows)
}

fn cell(value: &Value) -> String {
    let rounded = |number: f64| ((number * 1000.0).round() / 1000.0).to_string();
    value.as_f64().map_or_else(|| text(value), rounded)
}
