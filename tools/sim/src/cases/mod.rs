//! Services, loads and events drawn at random.

mod case;
mod drawn;
mod harm;
mod parts;

use std::sync::OnceLock;

use serde_json::{Value, json};
use spillway::policy::{Parameters, Policy};

pub use case::Case;
pub use drawn::{healthy, long_overload, overload};
pub use harm::{Harm, harm};

use crate::scenario::{Load, Rate, Seconds};

/// If set, the `auto` limit has these in every case and drill of this process.
pub static PARAMETERS: OnceLock<Parameters> = OnceLock::new();

/// The policy of the overloads and the drills. It names two headers, and tunes nothing.
pub fn usual_policy() -> Value {
    json!({"class": {"header": "x-request-class"}, "caller": [{"header": "x-caller"}]})
}

/// The [usual policy](usual_policy), loaded.
pub fn policy() -> Policy {
    load_policy(&usual_policy())
}

pub(crate) fn load_policy(policy: &Value) -> Policy {
    let loaded = Policy::from_plugin_config(policy.to_string().as_bytes());
    Policy {
        parameters: PARAMETERS.get().cloned().unwrap_or_default().into(),
        ..loaded.expect("the policy is valid")
    }
}

/// 10% critical, 60% normal and 30% background requests, in that order.
///
/// `rates` are instants with the total rate from each on.
pub fn classes(rates: &[(Seconds, f64)], deadline: Seconds) -> Vec<Load> {
    let load = |(class, share): (&str, f64)| Load {
        name: class.into(),
        rates: rates
            .iter()
            .map(|&(at, rate)| Rate::from(at, rate * share))
            .collect(),
        headers: [("x-request-class".into(), class.into())].into(),
        caller_header: Some("x-caller".into()),
        deadline,
        protected: class == "critical",
        ..Load::default()
    };
    [("critical", 0.1), ("normal", 0.6), ("background", 0.3)]
        .map(load)
        .into()
}
