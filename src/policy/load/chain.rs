//! `chain`.

use serde::Deserialize;

use super::error::{At, PolicyError, Result};
use super::identity::needs_class;
use super::matching::{Matcher, WrittenMatch};
use crate::request::{Match, Stance};

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Chain")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenChain {
    /// Puts each request's class, caller and deadline into its W3C baggage. Default: false.
    pub send: Option<bool>,
    /// Requests that take their class, caller and deadline from their baggage. Default: none.
    trust: Option<WrittenMatch>,
}

impl WrittenChain {
    pub(super) fn trust(self, matcher: &Matcher) -> Result<Option<Match>> {
        let compile = |senders| {
            let senders = matcher.selective(senders, Stance::Grants)?;
            match needs_class(&senders) {
                true => Err(PolicyError::new(
                    "the baggage decides the class, so its trust cannot match on that",
                )),
                false => Ok(senders),
            }
        };
        self.trust.map(compile).transpose().at("trust")
    }
}
