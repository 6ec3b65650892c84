//! What the switches mean for one request.

use crate::time::Micros;

/// Why the switches refuse a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    /// The index of a hard feature in the policy.
    Killed { feature: usize },
    /// The index of a `shed` rule in the policy, or `None` for an operator's order.
    Shed { rule: Option<usize> },
}

/// Decided when a request arrives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ruling {
    pub block: Option<Block>,
    /// What a rule in `observe` mode would have done.
    pub observed: Option<Block>,
    /// The features that match the request, from which its [`Marks`] are drawn later.
    pub features: Vec<usize>,
}

/// Decided when a request leaves for the service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The brownout's `retry_after`, if the request is browned out.
    pub brownout: Option<Micros>,
    /// The indexes of the features that the service is to skip.
    pub disabled: Vec<usize>,
    pub observed_brownout: bool,
    pub observed_disabled: Vec<usize>,
}
