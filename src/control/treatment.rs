//! What the limit means for the requests of each endpoint.

use super::Label;
use super::auto::ENDPOINTS;
use crate::time::Micros;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Treatment {
    /// It waits for a slot, and may be refused.
    #[default]
    Limited,
    /// It waits for a slot, and goes past the limit after this long.
    Held(Micros),
    /// The service is full, but not known to be so for this endpoint. It goes past the limit unless
    /// a more important request waits.
    Unproven,
    /// It goes past the limit, and does not count in it.
    Exempt,
}

impl Treatment {
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Limited | Self::Held(_))
    }

    /// Whether a request that has waited so long goes past the limit. It `is_behind` while a more
    /// important one waits.
    pub fn passes(self, waited: Micros, is_behind: bool) -> bool {
        match self {
            Self::Limited => false,
            Self::Held(longest) => waited >= longest,
            Self::Unproven => !is_behind,
            Self::Exempt => true,
        }
    }
}

/// The default limits every request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Treatments {
    entries: [Entry; ENDPOINTS],
    /// The one flow that the limit is for, with its treatment. All others are then exempt.
    pub(super) bulkhead: Option<(Label, Treatment)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Entry {
    endpoint: u32,
    treatment: Treatment,
    was_unaffected: bool,
}

impl Treatments {
    pub fn of(&self, label: Label) -> Treatment {
        match self.bulkhead {
            None => self.entry(label.endpoint).treatment,
            Some((flow, treatment)) if flow.covers(label) => treatment,
            Some(_) => Treatment::Exempt,
        }
    }

    /// Whether such a request had no part in the last overload, which may be over.
    pub fn was_unaffected(&self, label: Label) -> bool {
        match self.bulkhead {
            None => self.entry(label.endpoint).was_unaffected,
            Some((flow, _)) => !flow.covers(label),
        }
    }

    pub(super) fn set(
        &mut self,
        index: usize,
        endpoint: u32,
        treatment: Treatment,
        was_unaffected: bool,
    ) {
        if let Some(entry) = self.entries.get_mut(index) {
            *entry = Entry {
                endpoint,
                treatment,
                was_unaffected,
            };
        }
    }

    /// The first stands for every endpoint that has none of its own.
    fn entry(&self, endpoint: u32) -> &Entry {
        let [others, known @ ..] = &self.entries;
        known
            .iter()
            .find(|it| it.endpoint == endpoint)
            .unwrap_or(others)
    }
}
