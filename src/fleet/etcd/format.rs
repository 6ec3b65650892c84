//! What is stored in etcd, as `docs/fleet-switches.md` describes it.
//!
//! Every later release must read what this one writes, so the stored forms have types of
//! their own, apart from those that may change. Whatever is not understood is written back as it was.

use std::fmt;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::degrade::{AuditEntry, Override, Position, Target, timestamp};
use crate::text::excerpt;
use crate::time::Micros;

const FORMAT: u64 = 1;
/// Pools are not among `switches`. A release that does not know them would report a fault for
/// them there, whereas it keeps an unknown field in silence.
const POOLS: &str = "pools";

/// Puts changes in order. It is the wall clock in microseconds, but always above the stamp before it, so
/// a slow clock loses no write. Unlike etcd's revision, it does not go back with a restore.
pub type Stamp = u64;

/// The largest whole number that every JSON reader holds exactly.
const MAX_STAMP: Stamp = (1 << 53) - 1;

pub struct Keys {
    pub switches: String,
    pub audit: String,
    pub proxies: String,
}

impl Keys {
    pub fn under(prefix: &str) -> Self {
        Self {
            switches: format!("{prefix}/switches"),
            audit: format!("{prefix}/audit"),
            proxies: format!("{prefix}/proxies"),
        }
    }

    /// The keys count down, since only the first keys of a range are cheap to read.
    pub fn audit_entry(&self, stamp: Stamp) -> String {
        let countdown = 9_999_999_999_999_999_u64.saturating_sub(stamp);
        format!("{}/{countdown:016}", self.audit)
    }
}

/// Why a value cannot be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FormatError {
    Damaged,
    Newer(u64),
}

impl fmt::Display for FormatError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Damaged => out.write_str(
                "is damaged: delete the key, and the proxies will put back what they know",
            ),
            Self::Newer(format) => write!(
                out,
                "has format {format}, and this release reads format {FORMAT}: upgrade the filter"
            ),
        }
    }
}

fn open(bytes: &[u8]) -> Result<Map<String, Value>, FormatError> {
    let Ok(Value::Object(fields)) = serde_json::from_slice(bytes) else {
        return Err(FormatError::Damaged);
    };
    match fields.get("format").and_then(Value::as_u64) {
        Some(FORMAT) => Ok(fields),
        None | Some(0) => Err(FormatError::Damaged),
        Some(newer) => Err(FormatError::Newer(newer)),
    }
}

/// The latest override of each switch. One that went back to `auto` stays in it, or else a restored etcd
/// could not be told from a newer override.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    /// By path, pools included.
    switches: Map<String, Value>,
    /// Of the latest audit entry.
    stamp: Stamp,
    /// Under names that no switch of this release has.
    unknown_switches: Map<String, Value>,
    unknown_fields: Map<String, Value>,
}

impl Document {
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let mut fields = open(bytes)?;
        let Some(Value::Object(switches)) = fields.remove("switches") else {
            return Err(FormatError::Damaged);
        };
        let is_known = |(path, _): &(String, Value)| {
            !matches!(Target::parse(path), None | Some(Target::Pool(_)))
        };
        let (mut switches, unknown_switches): (Map<_, _>, _) =
            switches.into_iter().partition(is_known);
        if let Some(Value::Object(pools)) = fields.get_mut(POOLS) {
            let pools = std::mem::take(pools).into_iter();
            switches.extend(pools.map(|(name, stored)| (Target::pool_path(&name), stored)));
        }
        Ok(Self {
            switches,
            unknown_switches,
            stamp: stamp(fields.remove("stamp").as_ref()).unwrap_or_default(),
            unknown_fields: fields,
        })
    }

    pub fn encode(&self) -> Value {
        let mut fields = self.unknown_fields.clone();
        fields.insert("format".to_owned(), FORMAT.into());
        fields.insert("stamp".to_owned(), self.stamp.into());
        let (mut switches, mut pools) = (self.unknown_switches.clone(), Map::new());
        for (path, stored) in &self.switches {
            match path.strip_prefix(Target::POOLS) {
                Some(name) => pools.insert(name.to_owned(), stored.clone()),
                None => switches.insert(path.clone(), stored.clone()),
            };
        }
        fields.insert("switches".to_owned(), switches.into());
        if !pools.is_empty() {
            fields.insert(POOLS.to_owned(), pools.into());
        }
        fields.into()
    }

    /// `None` if the switch has no override, or an unreadable one.
    pub fn get(&self, switch: &str) -> Option<Override> {
        read_override(switch, self.switches.get(switch)?).map(|(_, entry)| entry)
    }

    /// The readable overrides, whether in force or not.
    pub fn overrides(&self) -> impl Iterator<Item = Override> {
        self.switches.keys().filter_map(|it| self.get(it))
    }

    pub fn is_unreadable(&self, switch: &str) -> bool {
        self.switches.contains_key(switch) && self.get(switch).is_none()
    }

    pub fn first_unreadable(&self) -> Option<String> {
        let switch = self.switches.keys().find(|it| self.is_unreadable(it));
        let switch = switch.or(self.unknown_switches.keys().next())?;
        Some(excerpt(switch.as_bytes()))
    }

    /// Takes the overrides of `known` that this lacks or has an older form of, and names their
    /// switches. An unreadable override may be a later release's, and is left alone.
    pub fn restore_from(&mut self, known: &Self) -> Vec<String> {
        let mut restored = Vec::new();
        for (switch, theirs) in &known.switches {
            let stamp_of = |entry| read_override(switch, entry).map(|(stamp, _)| stamp);
            let is_lost = self.switches.get(switch).is_none_or(|mine| {
                stamp_of(mine).is_some_and(|mine| Some(mine) < stamp_of(theirs))
            });
            if is_lost {
                self.switches.insert(switch.clone(), theirs.clone());
                restored.push(switch.clone());
            }
        }
        self.stamp = self.stamp.max(known.stamp);
        restored
    }

    /// Takes every readable override of `latest`.
    pub fn learn(&mut self, latest: &Self) {
        for (switch, entry) in &latest.switches {
            if read_override(switch, entry).is_some() {
                self.switches.insert(switch.clone(), entry.clone());
            }
        }
        self.stamp = self.stamp.max(latest.stamp);
    }

    pub fn next_stamp(&mut self, wall: Micros) -> Result<Stamp, FormatError> {
        let stamps = self
            .switches
            .values()
            .chain(self.unknown_switches.values())
            .filter_map(|it| stamp(it.get("stamp")));
        let next = wall.max(stamps.fold(self.stamp, Stamp::max) + 1);
        if next > MAX_STAMP {
            return Err(FormatError::Damaged);
        }
        self.stamp = next;
        Ok(next)
    }

    pub fn set(&mut self, new: &Override, stamp: Stamp) {
        let stored = StoredOverride {
            state: new.state.name().to_owned(),
            limit: new.state.limit().map(u64::from),
            who: new.who.clone(),
            reason: new.reason.clone(),
            time: timestamp(new.at),
            expires: new.expires_at().map(timestamp),
            stamp,
        };
        let stored = serde_json::to_value(stored).unwrap_or_default();
        self.switches.insert(new.switch.clone(), stored);
    }
}

#[derive(Serialize, Deserialize)]
struct StoredOverride {
    state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<u64>,
    who: String,
    reason: String,
    time: String,
    expires: Option<String>,
    stamp: Stamp,
}

fn read_override(switch: &str, stored: &Value) -> Option<(Stamp, Override)> {
    let target = Target::parse(switch)?;
    let stored = StoredOverride::deserialize(stored).ok()?;
    let at = instant(&stored.time)?;
    let ttl = match &stored.expires {
        None => None,
        Some(expires) => Some(instant(expires)?.saturating_sub(at)),
    };
    let mut positions = target.positions().into_iter();
    let read = Override {
        switch: switch.to_owned(),
        state: match positions.find(|it| it.name() == stored.state)? {
            pinned @ Position::Pinned(_) => pinned.with_limit(stored.limit)?,
            other => other,
        },
        who: excerpt(stored.who.as_bytes()),
        reason: stored.reason,
        at,
        ttl,
        deadline: None,
    };
    (stored.stamp <= MAX_STAMP).then_some((stored.stamp, read))
}

fn stamp(stored: Option<&Value>) -> Option<Stamp> {
    stored?.as_u64().filter(|stamp| *stamp <= MAX_STAMP)
}

fn instant(text: &str) -> Option<Micros> {
    let time = humantime::parse_rfc3339(text).ok()?;
    let since_epoch = time.duration_since(UNIX_EPOCH).ok()?;
    since_epoch.as_micros().try_into().ok()
}

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    time: String,
    who: String,
    automatic: bool,
    switch: String,
    before: String,
    after: String,
    reason: String,
    expires: Option<String>,
    /// The proxy that wrote it, for those who read etcd directly.
    #[serde(skip_deserializing)]
    proxy: String,
}

pub fn encode_entry(entry: AuditEntry, proxy: &str) -> Value {
    with_format(StoredEntry {
        time: entry.time,
        who: entry.who,
        automatic: entry.automatic,
        switch: entry.switch,
        before: entry.before,
        after: entry.after,
        reason: entry.reason,
        expires: entry.expires,
        proxy: proxy.to_owned(),
    })
}

pub fn decode_entry(bytes: &[u8]) -> Option<AuditEntry> {
    let stored = StoredEntry::deserialize(&Value::Object(open(bytes).ok()?)).ok()?;
    Some(AuditEntry {
        time: stored.time,
        who: stored.who,
        automatic: stored.automatic,
        switch: stored.switch,
        pool: None,
        before: stored.before,
        after: stored.after,
        reason: stored.reason,
        expires: stored.expires,
    })
}

/// An entry in the list of proxies.
#[derive(Serialize, Deserialize)]
pub struct ListedProxy {
    pub name: String,
    pub id: String,
    /// The revision that it has applied.
    pub revision: u64,
}

pub fn decode_proxy(bytes: &[u8]) -> Option<ListedProxy> {
    ListedProxy::deserialize(&Value::Object(open(bytes).ok()?)).ok()
}

/// The fields of `value`, and the format's number.
pub fn with_format(value: impl Serialize) -> Value {
    let mut value = serde_json::to_value(value).unwrap_or_default();
    if let Value::Object(fields) = &mut value {
        fields.insert("format".to_owned(), FORMAT.into());
    }
    value
}
