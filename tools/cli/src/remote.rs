//! Calls to a running filter's admin API.

use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use spillway::admin::api::{self, Receipt};
use spillway::text::printable;
use ureq::http::{Response, Uri};
use ureq::{Agent, Body};

const TIMEOUT: Duration = Duration::from_secs(15);
/// A pool has its cluster's name, such as `outbound|80||shop`.
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

#[derive(clap::Args)]
pub struct Remote {
    /// The proxy, with its admin path if that is not /.spillway
    #[arg(long, env = "SPILLWAY_URL", default_value = "http://127.0.0.1:10000")]
    url: Uri,
    /// Prefer the variable: other users of the machine can read a command's arguments
    #[arg(long, env = "SPILLWAY_TOKEN", hide_env_values = true)]
    token: String,
}

impl Remote {
    pub fn get<T: DeserializeOwned>(&self, call: &str) -> anyhow::Result<T> {
        let request = agent().get(self.url_of(call));
        self.answer(request.header("x-spillway-token", self.token.trim()).call())
    }

    /// The fields go in the query, which works even if Envoy has nowhere to route the call.
    pub fn put(&self, call: &str, fields: Vec<(&str, &str)>) -> anyhow::Result<Receipt> {
        let request = agent().put(self.url_of(call)).query_pairs(fields);
        self.answer(
            request
                .header("x-spillway-token", self.token.trim())
                .send(&[]),
        )
    }

    fn url_of(&self, call: &str) -> String {
        let scheme = self.url.scheme_str().unwrap_or("http");
        let authority = self.url.authority().map_or("", |it| it.as_str());
        let path = match self.url.path().trim_end_matches('/') {
            "" => "/.spillway",
            path => path,
        };
        let call = utf8_percent_encode(call, ESCAPED_IN_PATHS);
        format!("{scheme}://{authority}{path}/{call}")
    }

    fn answer<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> anyhow::Result<T> {
        let url = self.url_of("");
        let mut response = response.with_context(|| format!("cannot reach {url}"))?;
        let status = response.status();
        let body = response.body_mut().read_to_vec()?;
        let document: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Ok(api::Error { detail, .. }) = serde_json::from_slice(&body) {
            bail!("{status}: {}", printable(&detail));
        }
        if !status.is_success() || (document.get("scope").or(document.get("entries"))).is_none() {
            bail!("{url} is not Spillway's admin API ({status}). Does the policy have `admin`?");
        }
        serde_json::from_value(document).context("cannot read the proxy's answer")
    }
}

fn agent() -> Agent {
    #[allow(deprecated, reason = "the default provider takes minutes to compile")]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if an earlier call has installed it.
    let _ = provider.install_default();
    let config = Agent::config_builder().timeout_global(Some(TIMEOUT));
    // A redirect would take the token to wherever it points.
    let config = config.max_redirects(0).http_status_as_error(false);
    config.build().into()
}

/// Where a change holds. Only a proxy with etcd has a revision.
pub fn scope(revision: Option<u64>) -> String {
    match revision {
        Some(revision) => format!("the whole fleet (revision {revision})"),
        None => "this proxy only, until it restarts".to_owned(),
    }
}
