//! `signals`.

use serde::Deserialize;

use super::error::{At, PolicyError, Result, quote};
use super::fleet::authority;
use super::lists::{each, require_unique};
use super::scalars::{HeaderName, Interval, Name, OneLine, Text};
use crate::policy::{OutsideSignal, Signal, SignalSource};
use crate::time::{MILLISECOND, Micros, SECOND};

const DEFAULT_MAX_AGE: Micros = 15 * SECOND;
const DEFAULT_POLL_INTERVAL: Micros = 5 * SECOND;
const SHORTEST_POLL_INTERVAL: Micros = 100 * MILLISECOND;

const ORCA_FIELDS: [&str; 5] = [
    "cpu_utilization",
    "mem_utilization",
    "application_utilization",
    "rps_fractional",
    "eps",
];
const ORCA_MAPS: [&str; 3] = ["named_metrics", "utilization", "request_cost"];

/// Has one of `response_header`, `orca` and `prometheus`.
#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Signal")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenSignal {
    name: Name,
    /// A header in which the service reports a number.
    response_header: Option<HeaderName>,
    /// A field of the service's ORCA load report, such as cpu_utilization or named_metrics.NAME.
    orca: Option<OneLine>,
    prometheus: Option<WrittenPrometheus>,
    /// An older value counts as no pressure. Default: 15s, or three polls if that is longer.
    max_age: Option<Interval>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Prometheus")
)]
#[serde(deny_unknown_fields)]
struct WrittenPrometheus {
    cluster: OneLine,
    /// Default: the host in the cluster's name.
    authority: Option<OneLine>,
    /// Default: /api/v1/query.
    path: Option<OneLine>,
    query: Text,
    /// Default: 5s.
    every: Option<Interval>,
}

pub(super) fn compile(written: Vec<WrittenSignal>) -> Result<Vec<OutsideSignal>> {
    require_unique(&mut written.iter().map(|signal| signal.name.0.as_str()))?;
    each(written, WrittenSignal::compile)
}

impl WrittenSignal {
    fn compile(self) -> Result<OutsideSignal> {
        let Name(name) = self.name;
        if Signal::BUILT_IN
            .iter()
            .any(|(built_in, _)| built_in.eq_ignore_ascii_case(&name))
        {
            return Err(
                PolicyError::new(format_args!("{} is a built-in signal", quote(&name))).at("name"),
            );
        }
        let source = match (self.response_header, self.orca, self.prometheus) {
            (Some(HeaderName(header)), None, None) => SignalSource::ResponseHeader(header),
            (None, Some(OneLine(field)), None) => orca(field).at("orca")?,
            (None, None, Some(prometheus)) => prometheus.compile().at("prometheus")?,
            _ => {
                return Err(PolicyError::new(
                    "expected exactly one of response_header, orca and prometheus",
                ));
            }
        };
        let every = match source {
            SignalSource::Prometheus { every, .. } => every,
            _ => 0,
        };
        let max_age = self
            .max_age
            .map_or(DEFAULT_MAX_AGE.max(3 * every), |Interval(age)| age);
        if max_age <= every {
            let problem = "expected more than `every`, or the value would expire between polls";
            return Err(PolicyError::new(problem).at("max_age"));
        }
        Ok(OutsideSignal {
            name,
            source,
            max_age,
        })
    }
}

fn orca(field: String) -> Result<SignalSource> {
    let is_known = match field.split_once('.') {
        Some((map, key)) => ORCA_MAPS.contains(&map) && !key.is_empty(),
        None => ORCA_FIELDS.contains(&field.as_str()),
    };
    if is_known {
        return Ok(SignalSource::Orca(field));
    }
    let keyed = ORCA_MAPS.map(|map| format!("{map}.NAME"));
    let known: Vec<_> = ORCA_FIELDS
        .into_iter()
        .chain(keyed.iter().map(String::as_str))
        .collect();
    Err(PolicyError::unknown("ORCA field", &field, &known))
}

impl WrittenPrometheus {
    fn compile(self) -> Result<SignalSource> {
        let path = self
            .path
            .map_or_else(|| "/api/v1/query".to_owned(), |OneLine(path)| path);
        if !path.starts_with('/')
            || !path
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte))
        {
            return Err(
                PolicyError::found(quote(&path), "a path such as /api/v1/query").at("path"),
            );
        }
        let query = self.query.0.trim().to_owned();
        if query.is_empty() {
            return Err(PolicyError::found("nothing", "a PromQL query").at("query"));
        }
        let every = self
            .every
            .map_or(DEFAULT_POLL_INTERVAL, |Interval(every)| every);
        if every < SHORTEST_POLL_INTERVAL {
            let expected = format_args!(
                "expected at least {}ms",
                SHORTEST_POLL_INTERVAL / MILLISECOND
            );
            return Err(PolicyError::new(expected).at("every"));
        }
        let authority = authority(self.authority, &self.cluster)?;
        Ok(SignalSource::Prometheus {
            cluster: self.cluster.0,
            authority,
            path,
            query,
            every,
        })
    }
}
