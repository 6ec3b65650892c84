//! `spillway switch`.

use std::io::Write;

use crate::remote::{Remote, scope, text};

#[derive(clap::Args)]
pub struct Args {
    /// features/NAME, groups/NAME, brownout or shed
    switch: String,
    /// For features and groups: killed, live or auto. For brownout: forced, suppressed or auto.
    /// For shed: background, degraded or none
    state: String,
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
        let receipt = self.remote.put(switch, fields)?;
        let verb = if receipt["changed"] == true {
            "is now"
        } else {
            "was already"
        };
        write!(
            out,
            "{} {verb} {}",
            text(&receipt["switch"]),
            text(&receipt[field])
        )?;
        if receipt["expires"].is_string() {
            write!(out, " until {}", text(&receipt["expires"]))?;
        }
        Ok(writeln!(out, ". This holds for {}.", scope(&receipt))?)
    }
}
