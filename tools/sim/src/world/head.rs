//! What a request looks like to a proxy.

use std::rc::Rc;

use hashbrown::HashMap;
use spillway::request::{Attribute, FixedAttributes};

use super::Call;
use crate::scenario::Scenario;

/// Beyond this many, the shared part of a head is built anew for each request.
const MOST_KEPT: usize = 10_000;

/// A request's headers and attributes.
pub struct Head {
    shared: Rc<Shared>,
    /// With its ids filled in, if it has any.
    path: Option<String>,
    traceparent: Option<String>,
    pub has_body: bool,
}

/// The part that a caller's requests of one load have in common.
struct Shared {
    path: String,
    headers: Vec<(String, String)>,
    attributes: FixedAttributes,
}

impl Head {
    /// In lower case, the pseudo-headers first.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let path = self.path.as_ref().unwrap_or(&self.shared.path);
        let shared = self.shared.headers.iter();
        let trace = self
            .traceparent
            .as_deref()
            .map(|value| ("traceparent", value));
        std::iter::once((":path", path.as_str()))
            .chain(shared.map(|(name, value)| (name.as_str(), value.as_str())))
            .chain(trace)
    }

    pub fn attributes(&self) -> &FixedAttributes {
        &self.shared.attributes
    }
}

/// Builds heads, and keeps their shared parts by load, caller and attempt.
#[derive(Default)]
pub struct Heads(HashMap<(usize, Option<u32>, u32), Rc<Shared>>);

impl Heads {
    pub fn of(&mut self, scenario: &Scenario, call: &Call) -> Head {
        let key = (call.load, call.caller, call.attempt);
        let shared = self.0.get(&key).cloned().unwrap_or_else(|| {
            let shared = Rc::new(shared(scenario, call));
            if self.0.len() < MOST_KEPT {
                self.0.insert(key, Rc::clone(&shared));
            }
            shared
        });
        let fill = || {
            shared
                .path
                .replace("{id}", &(call.nonce % 100_000_000).to_string())
        };
        Head {
            path: shared.path.contains("{id}").then(fill),
            traceparent: (call.trace)
                .map(|trace| format!("00-{trace:032x}-{:016x}-01", call.nonce)),
            has_body: call.has_body,
            shared,
        }
    }
}

fn shared(scenario: &Scenario, call: &Call) -> Shared {
    let load = &scenario.loads[call.load];
    let upstream = &scenario.services[load.service].name;
    let mut headers = vec![
        (":method".to_owned(), load.method.clone()),
        (":authority".to_owned(), upstream.clone()),
    ];
    let named = load.headers.iter();
    headers.extend(named.map(|(name, value)| (name.to_lowercase(), value.clone())));
    let (path, caller, address) = match call.caller {
        Some(caller) => {
            let group = load.caller_group.as_ref();
            let mut groups = scenario.loads.iter().map(|load| load.caller_group.as_ref());
            let first = groups.position(|other| other.is_some() && other == group);
            let network = 10 + first.unwrap_or(call.load) % 200;
            let [_, high, middle, low] = caller.to_be_bytes();
            let name = format!("{}-{caller}", group.unwrap_or(&load.name));
            (
                &load.path,
                name,
                format!("{network}.{high}.{middle}.{low}:40000"),
            )
        }
        None => {
            let path = load.self_calls.path.as_ref().unwrap_or(&load.path);
            (path, upstream.clone(), "9.0.0.1:40000".to_owned())
        }
    };
    if let Some(name) = &load.caller_header {
        headers.push((name.to_lowercase(), caller));
    }
    if call.attempt > 1 {
        headers.push(("x-envoy-attempt-count".into(), call.attempt.to_string()));
    }
    let attributes = FixedAttributes::default()
        .with(Attribute::SourceAddress, address)
        .with(Attribute::Cluster, upstream.as_str());
    Shared {
        path: path.clone(),
        headers,
        attributes,
    }
}
