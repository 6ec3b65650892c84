//! What operators have decided. It is one plain value, so that it can live in a proxy or in etcd.

use serde::{Deserialize, Serialize};

use super::audit::{AuditEntry, timestamp};
use super::stagger::Stagger;
use crate::policy::{Class, Policy};
use crate::time::Micros;

/// Where an operator puts a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    /// The policy decides.
    Auto,
    Killed,
    Live,
    Forced,
    Suppressed,
    /// Shed the background class.
    Background,
    /// Shed the degraded class and below.
    Degraded,
    /// Shed no class.
    None,
}

impl Position {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Killed => "killed",
            Self::Live => "live",
            Self::Forced => "forced",
            Self::Suppressed => "suppressed",
            Self::Background => "background",
            Self::Degraded => "degraded",
            Self::None => "none",
        }
    }

    pub(super) fn is_on(self) -> bool {
        matches!(self, Self::Killed | Self::Forced)
    }

    /// Whether it stands for having no override, so that [`Overrides`] never holds it.
    fn clears(self) -> bool {
        matches!(self, Self::Auto | Self::None)
    }

    /// The highest class that is refused.
    pub(super) fn shed_from(self) -> Option<Class> {
        match self {
            Self::Background => Some(Class::Background),
            Self::Degraded => Some(Class::Degraded),
            _ => None,
        }
    }

    /// The position of the switch with this name while there is no override for it.
    fn at_rest(switch: &str) -> Self {
        if switch == Target::SHED {
            Self::None
        } else {
            Self::Auto
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Feature(String),
    /// Each feature of the group gets the override, so the latest write to a feature wins.
    Group(String),
    Brownout,
    Shed,
}

impl Target {
    pub const BROWNOUT: &str = "brownout";
    pub const SHED: &str = "shed";

    pub fn feature_path(name: &str) -> String {
        format!("features/{name}")
    }

    /// Its name in the admin API and in the audit trail.
    pub fn path(&self) -> String {
        match self {
            Self::Feature(name) => Self::feature_path(name),
            Self::Group(name) => format!("groups/{name}"),
            Self::Brownout => Self::BROWNOUT.to_owned(),
            Self::Shed => Self::SHED.to_owned(),
        }
    }

    /// The field of a write that holds the position.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Shed => "class",
            _ => "state",
        }
    }

    pub fn positions(&self) -> [Position; 3] {
        match self {
            Self::Feature(_) | Self::Group(_) => [Position::Killed, Position::Live, Position::Auto],
            Self::Brownout => [Position::Forced, Position::Suppressed, Position::Auto],
            Self::Shed => [Position::Background, Position::Degraded, Position::None],
        }
    }

    /// The paths of the switches that it stands for: none if the policy does not know it.
    pub fn switches(&self, policy: &Policy) -> Vec<String> {
        if matches!(self, Self::Brownout | Self::Shed) {
            return vec![self.path()];
        }
        let members = policy.features.iter().filter(|feature| match self {
            Self::Group(name) => feature.group.as_ref() == Some(name),
            Self::Feature(name) => feature.name == *name,
            Self::Brownout | Self::Shed => false,
        });
        members.map(|it| Self::feature_path(&it.name)).collect()
    }
}

/// An operator's request, already checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub target: Target,
    pub position: Position,
    /// The name of the token.
    pub who: String,
    pub reason: String,
    pub ttl: Option<Micros>,
}

impl Write {
    pub fn entry(&self, before: &str, wall: Micros) -> AuditEntry {
        let change = (before, self.position.name());
        AuditEntry {
            who: self.who.clone(),
            automatic: false,
            expires: self.ttl.map(|ttl| timestamp(wall.saturating_add(ttl))),
            ..AuditEntry::automatic(wall, self.target.path(), change, self.reason.clone())
        }
    }
}

/// What a write came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Applied {
    /// False for a repeat.
    pub has_changed: bool,
    /// On the wall clock. A repeat does not move it.
    pub expires_at: Option<Micros>,
}

impl Applied {
    /// `overrides` are as the write left them.
    pub fn new(policy: &Policy, write: &Write, overrides: &Overrides, has_changed: bool) -> Self {
        let switches = write.target.switches(policy);
        let held = switches.first().and_then(|switch| overrides.get(switch));
        Self {
            has_changed,
            expires_at: held.and_then(Override::expires_at),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    /// `features/NAME`, `brownout` or `shed`.
    pub switch: String,
    pub state: Position,
    pub who: String,
    pub reason: String,
    /// On the wall clock.
    pub at: Micros,
    pub ttl: Option<Micros>,
    /// When it ends on this proxy's monotonic clock, which the table works out from `ttl`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Micros>,
}

impl Override {
    pub fn new(switch: String, write: &Write, wall: Micros) -> Self {
        Self {
            switch,
            state: write.position,
            who: write.who.clone(),
            reason: write.reason.clone(),
            at: wall,
            ttl: write.ttl,
            deadline: None,
        }
    }

    pub fn is_in_force(&self, wall: Micros) -> bool {
        !self.state.clears() && self.expires_at().is_none_or(|end| wall < end)
    }

    /// Whether it is the same override, whichever proxy's deadline it has.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.state, self.at, self.ttl) == (other.state, other.at, other.ttl)
    }

    /// On the wall clock.
    pub fn expires_at(&self) -> Option<Micros> {
        self.ttl.map(|ttl| self.at.saturating_add(ttl))
    }

    fn repeats(&self, write: &Write) -> bool {
        (self.state, self.ttl) == (write.position, write.ttl)
            && (&self.who, &self.reason) == (&write.who, &write.reason)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Overrides(pub Vec<Override>);

impl Overrides {
    pub fn get(&self, switch: &str) -> Option<&Override> {
        self.0.iter().find(|it| it.switch == switch)
    }

    pub fn position(&self, switch: &str) -> Position {
        let held = self.get(switch);
        held.map_or(Position::at_rest(switch), |it| it.state)
    }

    /// The position that all of `switches` share, or `mixed`.
    pub fn common_position(&self, switches: &[String]) -> &'static str {
        let positions = switches.iter().map(|it| self.position(it).name());
        let common = positions.reduce(|one, other| if one == other { one } else { "mixed" });
        common.unwrap_or(Position::Auto.name())
    }

    /// Returns the write's audit entry, or `None` if it changes nothing, as a repeat does.
    pub fn apply(&mut self, policy: &Policy, write: &Write, wall: Micros) -> Option<AuditEntry> {
        let switches = write.target.switches(policy);
        let clears = write.position.clears();
        let holds = |switch: &String| self.get(switch).map_or(clears, |it| it.repeats(write));
        if switches.iter().all(holds) {
            return None;
        }
        let before = self.common_position(&switches);
        self.0.retain(|it| !switches.contains(&it.switch));
        if !clears {
            let new = |switch| Override::new(switch, write, wall);
            self.0.extend(switches.into_iter().map(new));
        }
        Some(write.entry(before, wall))
    }

    /// Ties each TTL to the monotonic clock, so that a step of the wall clock does not move it.
    pub(super) fn set_deadlines(&mut self, now: Micros, wall: Micros, stagger: Stagger) {
        for it in self.0.iter_mut().filter(|it| it.deadline.is_none()) {
            let left = it.expires_at().map(|end| end.saturating_sub(wall));
            let delay = stagger.delay(it.ttl.unwrap_or_default());
            it.deadline = left.map(|left| now.saturating_add(left).saturating_add(delay));
        }
    }

    pub(super) fn expire(&mut self, now: Micros, wall: Micros) -> Vec<AuditEntry> {
        let due = |it: &mut Override| it.deadline.is_some_and(|deadline| deadline <= now);
        let entries = self.0.extract_if(.., due).map(|it| {
            let change = (it.state.name(), Position::at_rest(&it.switch).name());
            let reason = format!("the ttl that {} set ran out", it.who);
            AuditEntry::automatic(wall, it.switch, change, reason)
        });
        entries.collect()
    }
}
