//! `spillway token`.

use std::io::Write;

use anyhow::anyhow;
use serde_json::json;
use sha2::{Digest, Sha256};

#[derive(clap::Args)]
pub struct Args {
    /// Who holds it, as the audit trail will show
    #[arg(default_value = "oncall")]
    name: String,
    /// A viewer can read, and an operator can also flip switches
    #[arg(long, default_value = "operator", value_parser = ["operator", "viewer"])]
    role: String,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(|cause| anyhow!("no random numbers: {cause}"))?;
        // The prefix lets secret scanners find a token that has leaked.
        let token = format!("spw_{}", hex::encode(secret));
        let sha256 = hex::encode(Sha256::digest(&token));
        let Self { name, role, json } = self;
        if json {
            let made = json!({"name": name, "role": role, "token": token, "sha256": sha256});
            return Ok(writeln!(out, "{made}")?);
        }
        writeln!(out, "The token, which is stored nowhere:\n\n  {token}\n")?;
        writeln!(out, "Add its hash to the policy:\n\n  admin:\n    tokens:")?;
        writeln!(
            out,
            "      - {{name: {}, role: {role}, sha256: \"{sha256}\"}}",
            json!(name)
        )?;
        Ok(())
    }
}
