//! What operators have decided. It is one plain value, so that it can live in a proxy or in etcd.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::audit::{AuditEntry, timestamp};
use super::stagger::Stagger;
use crate::policy::{Class, Limit, Policy, Pool, Reserve};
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
    /// The pool has no limit.
    Bypass,
    /// The pool has this limit.
    Pinned(u32),
}

/// As the audit trail has it.
impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pinned(limit) => write!(out, "pinned at {limit}"),
            _ => out.write_str(self.name()),
        }
    }
}

impl Position {
    /// As for a limit in the policy.
    pub const MAX_LIMIT: u32 = 1_000_000;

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
            Self::Bypass => "bypass",
            Self::Pinned(_) => "pinned",
        }
    }

    pub fn limit(self) -> Option<u32> {
        match self {
            Self::Pinned(limit) => Some(limit),
            _ => None,
        }
    }

    /// A pinned position takes the limit, which must be there and in range. Others take none.
    pub fn with_limit(self, limit: Option<u64>) -> Option<Self> {
        match (self, limit) {
            (Self::Pinned(_), limit) => {
                let limit = u32::try_from(limit?).ok()?;
                (1..=Self::MAX_LIMIT)
                    .contains(&limit)
                    .then_some(Self::Pinned(limit))
            }
            (other, limit) => limit.is_none().then_some(other),
        }
    }

    /// A pool's policy while it is in this position.
    pub fn applied_to(self, pool: &Pool) -> Pool {
        let mut pool = pool.clone();
        match self {
            Self::Bypass => (pool.limit, pool.per_caller) = (Limit::None, None),
            Self::Pinned(limit) => {
                pool.limit = Limit::Fixed(limit);
                // A reserve that was meant for a higher limit must not take every slot.
                if let Reserve::Slots(slots) = &mut pool.reserve {
                    *slots = (*slots).min(limit.saturating_sub(1));
                }
            }
            _ => {}
        }
        pool
    }

    pub(super) fn is_on(self) -> bool {
        matches!(self, Self::Killed | Self::Forced)
    }

    /// Whether it stands for having no override, so that [`Overrides`] never holds it.
    pub fn clears(self) -> bool {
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
    Pool(String),
}

impl Target {
    pub const BROWNOUT: &str = "brownout";
    pub const SHED: &str = "shed";

    pub const POOLS: &str = "pools/";

    /// The one switch with this path. A group is no switch.
    pub fn parse(path: &str) -> Option<Self> {
        Some(match (path, path.split_once('/')) {
            (Self::BROWNOUT, _) => Self::Brownout,
            (Self::SHED, _) => Self::Shed,
            (_, Some(("features", name))) => Self::Feature(name.to_owned()),
            (_, Some(("pools", name))) => Self::Pool(name.to_owned()),
            _ => return None,
        })
    }

    pub fn pool_path(name: &str) -> String {
        format!("{}{name}", Self::POOLS)
    }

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
            Self::Pool(name) => Self::pool_path(name),
        }
    }

    /// The field of a write that holds the position.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Shed => "class",
            _ => "state",
        }
    }

    /// See [`Position::with_limit`] for the limit of a pinned pool.
    pub fn positions(&self) -> [Position; 3] {
        match self {
            Self::Feature(_) | Self::Group(_) => [Position::Killed, Position::Live, Position::Auto],
            Self::Brownout => [Position::Forced, Position::Suppressed, Position::Auto],
            Self::Shed => [Position::Background, Position::Degraded, Position::None],
            Self::Pool(_) => [Position::Bypass, Position::Pinned(0), Position::Auto],
        }
    }

    /// The paths of the switches that it stands for.
    pub fn switches(&self, policy: &Policy) -> Vec<String> {
        let Self::Group(name) = self else {
            return vec![self.path()];
        };
        let members = policy
            .features
            .iter()
            .filter(|it| it.group.as_ref() == Some(name));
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
        let change = (before, &*self.position.to_string());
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
    /// `features/NAME`, `pools/NAME`, `brownout` or `shed`.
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides(pub Vec<Override>);

impl Overrides {
    pub fn get(&self, switch: &str) -> Option<&Override> {
        self.0.iter().find(|it| it.switch == switch)
    }

    pub fn position(&self, switch: &str) -> Position {
        let held = self.get(switch);
        held.map_or(Position::at_rest(switch), |it| it.state)
    }

    /// Each overruled pool's name and position.
    pub fn pools(&self) -> impl Iterator<Item = (&str, Position)> {
        let all = self.0.iter();
        all.filter_map(|it| Some((it.switch.strip_prefix(Target::POOLS)?, it.state)))
    }

    /// The position that all of `switches` share, or `mixed`.
    fn common_position(&self, switches: &[String]) -> String {
        let mut positions = switches.iter().map(|it| self.position(it));
        let first = positions.next().unwrap_or(Position::Auto);
        match positions.all(|it| it == first) {
            true => first.to_string(),
            false => "mixed".to_owned(),
        }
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
        Some(write.entry(&before, wall))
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
            let change = (&*it.state.to_string(), Position::at_rest(&it.switch).name());
            let reason = format!("the ttl that {} set ran out", it.who);
            AuditEntry::automatic(wall, it.switch, change, reason)
        });
        entries.collect()
    }
}
