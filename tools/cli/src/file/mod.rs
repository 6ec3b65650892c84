//! The policies in a file.

mod find;
mod node;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_saphyr::{MergeKeyPolicy, UserMessageFormatter};
use spillway::policy::Policy;

use find::Config;
pub use find::Found;
pub use node::Node;

/// Valid, but it is also what a failed export or a misspelt `pluginConfig` leaves.
pub const ABSENT: &str = "there is no policy here, so the defaults apply";

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The arguments of a command that works on one policy.
#[derive(clap::Args)]
pub struct OnePolicy {
    /// A policy, bare or inside an Envoy, Istio or Envoy Gateway file; - for standard input
    file: PathBuf,
    /// Which one, if the file has several: its name, its plugin's name, or its position from 1
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
}

impl OnePolicy {
    pub fn load(&self) -> anyhow::Result<Policy> {
        let file = PolicyFile::read(&self.file)?;
        file.compile(self.choose(&file)?)
    }

    /// As it would be with `mode: enforce` at its top. Each rule keeps its own.
    pub fn load_enforcing(&self) -> anyhow::Result<Policy> {
        let file = PolicyFile::read(&self.file)?;
        let found = self.choose(&file)?;
        let Some(written) = file.unpacked(found)?.1 else {
            return file.compile(found);
        };
        let mut policy = written.to_json();
        policy["mode"] = "enforce".into();
        Ok(Policy::from_plugin_config(policy.to_string().as_bytes())?)
    }

    fn choose<'f>(&self, file: &'f PolicyFile) -> anyhow::Result<&'f Found> {
        let mut names = Vec::new();
        for (position, found) in (1..).zip(&file.policies) {
            let policy = file.compile(found)?;
            let own_names = [
                policy.name.clone(),
                found.name.clone(),
                Some(position.to_string()),
            ];
            let is_chosen = match &self.policy {
                Some(_) => own_names.contains(&self.policy),
                None => file.policies.len() == 1,
            };
            if is_chosen {
                if found.is_absent() {
                    eprintln!("{}: {ABSENT}", file.place(found.line));
                }
                return Ok(found);
            }
            names.extend(own_names.into_iter().flatten().next());
        }
        bail!(
            "{}: choose a policy with --policy: {}",
            file.name,
            names.join(", ").escape_debug()
        )
    }
}

pub struct PolicyFile {
    name: String,
    /// At least one.
    pub policies: Vec<Found>,
    pub other_plugins: Vec<Found>,
}

impl PolicyFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = path.display().to_string();
        let bytes = read_bytes(path).with_context(|| name.clone())?;
        let documents = documents(&bytes).map_err(|fault| {
            let line = fault.location().map_or(1, |location| location.line());
            let cause = fault.render_with_formatter(&UserMessageFormatter);
            anyhow!(
                "{name}:{line}: bad YAML: {cause}{}",
                likely_slip(&bytes, line)
            )
        })?;
        let mut plugins: Vec<_> = documents.iter().flat_map(find::plugins).collect();
        if documents.is_empty() {
            plugins.push(Found::bare(1, Config::Absent));
        }
        ensure!(
            !plugins.is_empty(),
            "{name}: found neither a policy nor a Wasm plugin: expected a `vm_config`, or a `kind` of \
             WasmPlugin, TrafficExtension or EnvoyExtensionPolicy"
        );
        // A module can be renamed, so without a mention anywhere every plugin is taken for ours.
        let is_mentioned = plugins.iter().any(|plugin| plugin.mentions_spillway);
        let (policies, other_plugins) = plugins
            .into_iter()
            .partition(|plugin| plugin.mentions_spillway || !is_mentioned);
        Ok(Self {
            name,
            policies,
            other_plugins,
        })
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}:{line}", self.name)
    }

    fn unpacked(&self, found: &Found) -> anyhow::Result<Unpacked> {
        match &found.config {
            Config::Absent => Ok((Vec::new(), None)),
            Config::Plain(node) => Ok(as_json(node)),
            Config::Any(node) => unpack(node).with_context(|| self.place(found.line)),
        }
    }

    /// The policy as the file has it, unless it is absent or binary.
    pub fn written(&self, found: &Found) -> Option<Node> {
        self.unpacked(found).ok()?.1
    }

    pub fn compile(&self, found: &Found) -> anyhow::Result<Policy> {
        let (bytes, written) = self.unpacked(found)?;
        Policy::from_plugin_config(&bytes).map_err(|fault| {
            let line = written.map_or(found.line, |policy| policy.line_of(&fault.path));
            anyhow!("{}: {fault}", self.place(line))
        })
    }
}

fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(std::fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "larger than {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Ok(bytes)
}

/// For slips that the parser notices only by what they break, up to two lines later.
fn likely_slip(bytes: &[u8], line: u64) -> &'static str {
    let text = String::from_utf8_lossy(bytes);
    let mut nearby = text
        .lines()
        .take(line as usize)
        .skip((line as usize).saturating_sub(3));
    if nearby.clone().any(|line| line.contains('\u{a0}')) {
        "; replace the no-break space (U+00A0) with a plain one"
    } else if nearby.clone().any(|line| line.starts_with("```")) {
        "; remove the Markdown fence"
    } else if nearby.any(|line| line.trim_start().starts_with("//")) {
        "; neither YAML nor JSON has // comments"
    } else {
        ""
    }
}

/// kubectl resolves YAML's merge key, `<<`, but Envoy hands it to the filter as a field.
fn documents(bytes: &[u8]) -> Result<Vec<Node>, serde_saphyr::Error> {
    let merged = Node::documents(bytes, MergeKeyPolicy::Merge)?;
    let is_for_envoy = |document: &Node| {
        !find::is_kubernetes(document)
            && find::plugins(document)
                .iter()
                .any(|plugin| matches!(plugin.config, Config::Any(_)))
    };
    if merged.iter().any(is_for_envoy) {
        Node::documents(bytes, MergeKeyPolicy::AsOrdinary)
    } else {
        Ok(merged)
    }
}

/// The bytes that the filter would be given, and the policy as the file has it.
type Unpacked = (Vec<u8>, Option<Node>);

fn as_json(policy: &Node) -> Unpacked {
    (
        policy.to_json().to_string().into_bytes(),
        Some(policy.clone()),
    )
}

fn unpack(any: &Node) -> anyhow::Result<Unpacked> {
    let type_url = any
        .get("@type")
        .and_then(Node::text)
        .context("`configuration` needs an `@type`")?;
    let known = ["@type", "value", "type_url", "typeUrl"];
    if let Some((stray, _)) = any
        .fields()
        .iter()
        .find(|(key, _)| !known.contains(&key.as_str()))
    {
        bail!("{stray:?} is directly under `configuration`; the policy goes under `value`");
    }
    let Some(value) = any.get("value") else {
        return Ok((Vec::new(), None));
    };
    let text = || {
        value
            .text()
            .with_context(|| format!("with {type_url}, `value` must be text"))
    };
    match type_url.rsplit('.').next() {
        Some("Struct" | "TypedStruct") => Ok(as_json(value)),
        Some("StringValue") => {
            let written = value
                .embedded(MergeKeyPolicy::AsOrdinary)
                .unwrap_or_default()
                .pop();
            Ok((text()?.into(), written))
        }
        Some("BytesValue") => Ok((BASE64_STANDARD.decode(text()?)?, None)),
        _ => bail!(
            "found {type_url}, expected a Struct, a TypedStruct, a StringValue or a BytesValue"
        ),
    }
}
