//! `spillway init`: the shipped config, with the user's addresses and an empty policy.

mod address;

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::SHIPPED_CONFIG;
use address::Address;

const ENVOY_IMAGE: &str = "envoyproxy/envoy:v1.40.2";

/// For a cluster.
pub const HTTP2_UPSTREAM: &str = r#"typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    explicit_http_config: {http2_protocol_options: {}}
"#;

#[derive(clap::Args)]
pub struct Args {
    /// The service to protect. Repeat it for each replica, or give a DNS name for all.
    #[arg(long, required = true, value_name = "HOST:PORT", value_delimiter = ',', value_parser = Address::upstream)]
    upstream: Vec<Address>,
    /// Speak HTTP/2 to the service, as gRPC needs
    #[arg(long)]
    http2: bool,
    /// Where clients connect
    #[arg(long, value_name = "[IP:]PORT", default_value = "0.0.0.0:10000")]
    #[arg(value_parser = |text: &str| Address::listener(text, Ipv4Addr::UNSPECIFIED))]
    listen: Address,
    /// Envoy's admin interface, which has the metrics and no password
    #[arg(long, value_name = "[IP:]PORT", default_value = "127.0.0.1:9901")]
    #[arg(value_parser = |text: &str| Address::listener(text, Ipv4Addr::LOCALHOST))]
    admin: Address,
    /// Change no traffic, and only report what would be done
    #[arg(long)]
    observe: bool,
    /// The filter [default: the spillway.wasm that came with this command]
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "envoy.yaml")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        ensure!(
            !self.listen.collides_with(&self.admin),
            "--listen and --admin need different ports"
        );
        for (flag, own) in [("--listen", &self.listen), ("--admin", &self.admin)] {
            if let Some(upstream) = self.upstream.iter().find(|it| it.collides_with(own)) {
                bail!("Envoy itself would listen on {upstream}; give {flag} another port");
            }
        }
        let module = self.find_module()?;
        let config = self.config(&module);
        if self.output == Path::new("-") {
            return Ok(out.write_all(config.as_bytes())?);
        }
        let name = self.output.display();
        let created = if self.force {
            File::create(&self.output)
        } else {
            File::create_new(&self.output)
        };
        match created.and_then(|mut file| file.write_all(config.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{name} exists; name another file with --output, or replace it with --force")
            }
            written => written.with_context(|| format!("cannot write {name}"))?,
        }
        self.say_how_to_run(&module, out)
    }

    /// As an absolute path, so that Envoy can start in any folder.
    fn find_module(&self) -> anyhow::Result<String> {
        let path = match &self.module {
            Some(path) => path.clone(),
            None => {
                // Where `make install` puts it, and where `make` and the archive have it.
                let command = fs::canonicalize(std::env::current_exe()?)?;
                let places = ["spillway.wasm", "../share/spillway/spillway.wasm"];
                let mut places = places
                    .iter()
                    .flat_map(|it| fs::canonicalize(command.with_file_name(it)));
                places.next().context(
                    "no spillway.wasm came with this command; run `make install` in a checkout, \
                     or name the file with --module",
                )?
            }
        };
        let mut magic = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(4).read_to_end(&mut magic));
        read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            magic == b"\0asm",
            "{} is not a WebAssembly module",
            path.display()
        );
        absolute(&path)
    }

    fn config(&self, module: &str) -> String {
        let endpoints = self.upstream.iter().map(|it| {
            format!(
                "- endpoint: {{address: {{socket_address: {}}}}}\n",
                it.to_yaml()
            )
        });
        let mode = if self.observe { "observe" } else { "enforce" };
        let policy = format!(
            "value:
  mode: {mode}
  # class:
  #   rules:
  #     - {{match: {{path_prefix: /checkout}}, class: critical}}
  # rate_limits:
  #   - {{name: login, match: {{path: /login}}, limit: 5, period: 1m}}"
        );
        let protocol = if self.http2 { HTTP2_UPSTREAM } else { "" };
        let settings = SHIPPED_CONFIG
            .lines()
            .skip_while(|line| line.starts_with('#'));
        let mut config = Vec::from_iter(settings.map(str::to_owned));
        let mut set = |start: &str, new: &str| replace_block(&mut config, start, new);
        set(
            "socket_address: {address: 127.0.0.1, port_value: 9901}",
            &format!("socket_address: {}", self.admin.to_yaml()),
        );
        set(
            "socket_address: {address: 0.0.0.0, port_value: 10000}",
            &format!("socket_address: {}", self.listen.to_yaml()),
        );
        set("type: STRICT_DNS", &format!("{protocol}type: STRICT_DNS"));
        set("- endpoint:", &endpoints.collect::<String>());
        set("value:", &policy);
        set(
            "local:",
            &format!("local: {{filename: {}}}", serde_json::Value::from(module)),
        );
        let header = "# Envoy with Spillway, from `spillway init`. After an edit, run `spillway check` on this file.";
        format!("{header}\n{}\n", config.join("\n"))
    }

    fn say_how_to_run(&self, module: &str, out: &mut dyn Write) -> anyhow::Result<()> {
        let quote = |text: &str| Ok::<_, anyhow::Error>(shlex::try_quote(text)?.into_owned());
        let config = absolute(&self.output)?;
        let mounts = [
            quote(&format!("{config}:{config}:ro"))?,
            quote(&format!("{module}:{module}:ro"))?,
        ];
        let (config, upstreams) = (
            quote(&config)?,
            Vec::from_iter(self.upstream.iter().map(Address::to_string)),
        );
        Ok(writeln!(
            out,
            "Wrote {}. Run it with Envoy 1.36 to 1.40:

    envoy --disable-hot-restart -c {config}

or with Docker on Linux:

    docker run --rm --network host -v {} -v {} {ENVOY_IMAGE} envoy --disable-hot-restart -c {config}

Requests to {} then go to {}. Metrics are at {}/stats/prometheus.",
            self.output.display(),
            mounts[0],
            mounts[1],
            self.listen.url(),
            upstreams.join(", "),
            self.admin.url(),
        )?)
    }
}

fn absolute(path: &Path) -> anyhow::Result<String> {
    let path = std::path::absolute(path)?;
    let text = path.to_str().filter(|it| !it.contains(char::is_control));
    Ok(text
        .with_context(|| format!("Envoy cannot be given the path {path:?}"))?
        .to_owned())
}

/// Replaces the first line that begins with `start`, and those indented under it.
fn replace_block(lines: &mut Vec<String>, start: &str, new: &str) {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let first = lines
        .iter()
        .position(|line| line.trim_start().starts_with(start));
    let first = first.expect("a line of the shipped config");
    let depth = indent(&lines[first]);
    let below = lines[first + 1..]
        .iter()
        .take_while(|line| indent(line) > depth)
        .count();
    lines.splice(
        first..=first + below,
        new.lines().map(|line| " ".repeat(depth) + line),
    );
}
