//! Reads a policy as it is written, checks it and compiles it.
//!
//! Each section has a `Written…` type, whose field comments are what editors show from the schema.

mod admin;
mod chain;
mod concurrency;
mod cost;
mod degrade;
mod document;
mod error;
mod fleet;
mod identity;
pub mod limits;
mod lists;
mod matching;
mod pool;
mod probes;
mod queue;
mod rate;
mod reader;
mod responses;
mod scalars;
#[cfg(feature = "schema")]
mod schema;
mod signals;
#[cfg(test)]
mod tests;
mod trigger;

pub(super) use error::quote;
pub use error::{PolicyError, Step, nearest};
pub use scalars::parse_duration;

use std::hash::Hasher;

use serde::Deserialize;
use serde_json::Value;

use super::{LabelStyle, Mode, OutsideSignal, Policy, Telemetry};
use crate::request::{Rules, Stance};
use crate::store::Secret;
use error::{At, Result};
use matching::{Matcher, WrittenMatch};
use pool::{Pools, Sections};

impl Policy {
    /// Takes JSON text, a binary `google.protobuf.Struct` or `TypedStruct`, or nothing.
    pub fn from_plugin_config(bytes: &[u8]) -> Result<Self> {
        let document = document::parse(bytes)?;
        WrittenPolicy::deserialize(reader::Reader(&document))?.compile(fingerprint(&document))
    }
}

/// Maps are sorted by key and whole numbers have one form, so a policy's encoding does not show.
fn fingerprint(document: &Value) -> u64 {
    let mut hasher = Secret::default().hasher();
    if document
        .as_object()
        .is_some_and(|sections| !sections.is_empty())
    {
        hasher.write(document.to_string().as_bytes());
    }
    hasher.finish()
}

/// Every section is optional. An empty policy protects the service and leaves a healthy one alone.
#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Spillway policy")
)]
#[serde(default, deny_unknown_fields)]
struct WrittenPolicy {
    /// Filters with one name share state. Default: the plugin's name.
    name: Option<scalars::Name>,
    /// Default: enforce. Observe here wins over the mode of any rule, pool or feature.
    mode: Option<Mode>,
    /// The first that is present names the caller. The address is always the last resort.
    caller: Vec<identity::WrittenCaller>,
    /// How the client's address is found.
    address: Option<identity::WrittenAddress>,
    /// How important a request is.
    class: Option<identity::WrittenClasses>,
    /// Carries class, caller and deadline along a chain of services.
    chain: Option<chain::WrittenChain>,
    /// Requests that always pass. Default: the usual health probes, such as /healthz and /health.
    exempt: Option<Vec<WrittenMatch>>,
    /// Requests whose own X-Brownout and X-Feature-Disabled headers are kept.
    trust_marks: Option<WrittenMatch>,
    /// Every rule that matches must agree.
    rate_limits: Vec<rate::WrittenRateLimit>,
    /// The memory that rate limits use.
    rate_table: Option<rate::WrittenRateTable>,
    /// How many requests each pool may have in flight.
    concurrency: Option<concurrency::WrittenConcurrency>,
    /// Where requests wait for a slot.
    queue: Option<queue::WrittenQueue>,
    /// When the service is asked to do less for each request. `false` turns it off.
    brownout: Option<pool::BrownoutOrFlag>,
    /// The first that matches applies. Otherwise each upstream cluster is a pool.
    pools: Vec<pool::WrittenPool>,
    /// What can be switched off.
    features: Vec<degrade::WrittenFeature>,
    /// Numbers from outside the proxy that `when` can watch.
    signals: Vec<signals::WrittenSignal>,
    /// Requests to refuse while a signal is high.
    shed: Vec<degrade::WrittenShedRule>,
    /// The filter's own replies.
    responses: Option<responses::WrittenResponses>,
    /// Without this, no admin paths exist.
    admin: Option<admin::WrittenAdmin>,
    /// The services through which many proxies act as one.
    fleet: Option<fleet::WrittenFleet>,
    /// Stats and access logs.
    telemetry: Option<WrittenTelemetry>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Telemetry")
)]
#[serde(deny_unknown_fields)]
struct WrittenTelemetry {
    /// Leaves each request's outcome in filter state, for access logs. Default: false.
    access_log: Option<bool>,
    /// How labels are spelled inside stat names. Default: auto.
    labels: Option<LabelStyle>,
}

/// What many sections need from the rest of the policy.
struct Environment {
    mode: Mode,
    signals: Vec<OutsideSignal>,
    matcher: Matcher,
}

impl Environment {
    fn mode_of(&self, own: Option<Mode>) -> Mode {
        match self.mode {
            Mode::Observe => Mode::Observe,
            Mode::Enforce => own.unwrap_or_default(),
        }
    }
}

impl WrittenPolicy {
    fn compile(self, fingerprint: u64) -> Result<Policy> {
        let environment = Environment {
            mode: self.mode.unwrap_or_default(),
            signals: signals::compile(self.signals).at("signals")?,
            matcher: Matcher::default(),
        };
        let matcher = &environment.matcher;
        let name = self.name.map(|name| name.0);
        let fleet = self
            .fleet
            .unwrap_or_default()
            .compile(name.as_deref())
            .at("fleet")?;
        let top = Sections::top(self.concurrency, self.queue, self.brownout, matcher)?;
        let pools = Pools::compile(&top, self.pools, &environment)?;
        let (address, classes) = (
            self.address.unwrap_or_default(),
            self.class.unwrap_or_default(),
        );
        let trust_marks = self
            .trust_marks
            .map(|senders| matcher.compile(senders, Stance::Grants));
        let chain = self.chain.unwrap_or_default();
        let telemetry = self.telemetry.unwrap_or_default();
        let policy = Policy {
            name,
            fingerprint,
            parameters: Default::default(),
            mode: environment.mode,
            sends_baggage: chain.send.unwrap_or(false),
            identity: crate::request::Identity {
                trusted_baggage: chain.trust(matcher).at("chain")?,
                ..identity::compile(self.caller, address, classes, matcher)?
            },
            exempt: exempt(self.exempt, matcher).at("exempt")?,
            trust_marks: trust_marks.transpose().at("trust_marks")?,
            rate_limits: rate::compile(self.rate_limits, &fleet, &environment).at("rate_limits")?,
            tracked_callers: self.rate_table.unwrap_or_default().size(),
            features: degrade::features(self.features, &pools, &environment).at("features")?,
            shed: degrade::shed(self.shed, &pools, &environment).at("shed")?,
            default_pool: pools.default,
            pools: pools.named,
            responses: self
                .responses
                .unwrap_or_default()
                .compile()
                .at("responses")?,
            admin: self
                .admin
                .map(|admin| admin.compile(matcher))
                .transpose()
                .at("admin")?,
            fleet,
            telemetry: Telemetry {
                access_log: telemetry.access_log.unwrap_or(false),
                labels: telemetry.labels.unwrap_or_default(),
            },
            signals: environment.signals,
        };
        matcher.finish()?;
        Ok(policy)
    }
}

fn exempt(written: Option<Vec<WrittenMatch>>, matcher: &Matcher) -> Result<Rules<()>> {
    let matches = match written {
        Some(written) => lists::each(written, |requests| {
            matcher.selective(requests, Stance::Grants)
        })?,
        None => probes::matches(),
    };
    Ok(Rules::new(
        matches.into_iter().map(|requests| (requests, ())).collect(),
    ))
}
