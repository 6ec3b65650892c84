//! A request, as the command line describes it.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};
use spillway::request::{Attribute, FixedAttributes, JWT_NAMESPACE};

#[derive(clap::Args)]
pub struct Described {
    /// A path or a URL, after its method unless that is GET
    #[arg(value_name = "[METHOD] PATH", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// A request header; can be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The address that connects to Envoy
    #[arg(long, default_value = "192.0.2.1")]
    peer: IpAddr,
    /// The cluster that the route leads to
    #[arg(long, default_value = "service")]
    upstream: String,
    /// The route's name
    #[arg(long)]
    route: Option<String>,
    /// The client certificate's URI SAN, DNS SAN or subject; can be repeated
    #[arg(long, value_name = "NAME")]
    mtls: Vec<String>,
    /// A verified JWT claim; can be repeated
    #[arg(long = "claim", value_name = "NAME=VALUE", value_parser = assignment)]
    claims: Vec<(String, String)>,
    /// Dynamic metadata; can be repeated
    #[arg(long, value_name = "NAMESPACE.KEY=VALUE", value_parser = assignment)]
    metadata: Vec<(String, String)>,
}

fn header(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once(':').context("expected NAME: VALUE")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
}

fn assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Described {
    /// As a listener with `use_remote_address` shows them to the filter.
    pub fn headers(&self) -> anyhow::Result<Vec<(String, String)>> {
        let (method, url) = match self.target.as_slice() {
            [method, url] => (method.to_ascii_uppercase(), url.clone()),
            only => ("GET".to_owned(), only.concat()),
        };
        let (url_host, path) = split_url(&url)?;
        let (hosts, mut headers): (Vec<_>, Vec<_>) = self
            .headers
            .iter()
            .cloned()
            .partition(|(name, _)| name == "host");
        let host = hosts.first().map_or(url_host, |(_, host)| host);
        let added = [
            (":method", method),
            (":path", path),
            (":authority", host.to_owned()),
            ("x-forwarded-for", self.peer.to_string()),
        ];
        headers.extend(added.map(|(name, value)| (name.to_owned(), value)));
        Ok(headers)
    }

    pub fn attributes(&self) -> anyhow::Result<FixedAttributes> {
        let mut attributes = FixedAttributes::default()
            .with(
                Attribute::SourceAddress,
                SocketAddr::new(self.peer, 50_000).to_string(),
            )
            .with(Attribute::Cluster, self.upstream.as_str())
            .with(Attribute::Route, self.route.clone().unwrap_or_default())
            .with_metadata(&self.filter_metadata()?);
        for name in &self.mtls {
            attributes = attributes.with_certificate_name(name);
        }
        Ok(attributes)
    }

    fn filter_metadata(&self) -> anyhow::Result<Value> {
        let mut claims = json!({});
        for (name, value) in &self.claims {
            add(&mut claims[name], value);
        }
        let mut namespaces = Value::from(Map::new());
        namespaces[JWT_NAMESPACE]["payload"] = claims;
        for (name, value) in &self.metadata {
            let (namespace, key) = name
                .rsplit_once('.')
                .context("--metadata takes NAMESPACE.KEY=VALUE")?;
            add(&mut namespaces[namespace][key], value);
        }
        Ok(namespaces)
    }
}

/// A name that is given twice is a list.
fn add(slot: &mut Value, value: &str) {
    match slot.as_array_mut() {
        Some(values) => values.push(value.into()),
        None => *slot = json!([value]),
    }
}

/// The host and the path, which keeps its spelling.
fn split_url(url: &str) -> anyhow::Result<(&str, String)> {
    let Some(rest) = url.strip_prefix("http://").or(url.strip_prefix("https://")) else {
        ensure!(
            url.starts_with('/'),
            "found {url:?}, expected a path such as /api, or a URL"
        );
        return Ok(("localhost", url.to_owned()));
    };
    let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Ok((
        host,
        if path.starts_with('/') {
            path.to_owned()
        } else {
            format!("/{path}")
        },
    ))
}
