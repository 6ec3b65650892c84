//! `spillway switch`.

use std::io::Write;

use spillway::text::printable;

use crate::remote::{Remote, scope};

#[derive(clap::Args)]
pub struct Args {
    /// features/NAME, groups/NAME, pools/NAME, brownout or shed
    switch: String,
    /// For features and groups: killed, live or auto. For brownout: forced, suppressed or auto.
    /// For pools: bypass, pinned or auto. For shed: background, degraded or none
    state: String,
    /// The limit of a pinned pool, on each proxy
    #[arg(long)]
    limit: Option<String>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: String,
    /// Undo it after this long, such as 30m
    #[arg(long)]
    ttl: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let switch = self.switch.trim_matches('/');
        let field = if switch.eq_ignore_ascii_case("shed") {
            "class"
        } else {
            "state"
        };
        let mut fields = vec![(field, self.state.as_str()), ("reason", &self.reason)];
        fields.extend(self.ttl.as_deref().map(|ttl| ("ttl", ttl)));
        fields.extend(self.limit.as_deref().map(|limit| ("limit", limit)));
        let receipt = self.remote.put(switch, fields)?;
        let verb = if receipt.changed {
            "is now"
        } else {
            "was already"
        };
        let position = receipt.state.or(receipt.class).unwrap_or_default();
        let limit = receipt.limit.map(|limit| format!(" at {limit}"));
        let until = receipt.expires.map(|time| format!(" until {time}"));
        let line = format!(
            "{} {verb} {position}{}{}. This holds for {}.",
            receipt.switch,
            limit.unwrap_or_default(),
            until.unwrap_or_default(),
            scope(receipt.revision)
        );
        Ok(writeln!(out, "{}", printable(&line))?)
    }
}
