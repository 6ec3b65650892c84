//! Which changes of a pool's state go into the log and the audit trail.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use super::audit::AuditEntry;
use super::overrides::{Position, Target};
use super::pressure::PoolView;
use crate::Context;
use crate::control::{Reason, State};
use crate::policy::Mode;
use crate::store::{self, Namespace};
use crate::telemetry::Damper;
use crate::time::{Micros, SECOND};

/// Longer than workers can disagree, since each sees a change only at its own next step.
const MUST_LAST: Micros = SECOND / 2;
const RECHECK_INTERVAL: Micros = SECOND;
/// For a pool that is open and logged as open, as nearly all are. Each check is a host call.
const CALM_RECHECK_INTERVAL: Micros = 5 * SECOND;
/// Clusters come and go. It is twice as many as can be open at once.
const MOST_POOLS_SEEN: usize = 4096;

/// A test refuses nothing, and healthy pools run many, so a pool keeps its logged state during one.
const LOGGED: [State; 3] = [State::Open, State::Full, State::Draining];

pub(super) struct PoolLog {
    namespace: Namespace,
    seen: HashMap<String, Seen>,
}

/// By this worker.
struct Seen {
    state: State,
    /// When to compare it with what was logged.
    check_at: Micros,
}

/// By the whole proxy.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Logged {
    /// An index into `LOGGED`.
    state: u64,
    damper: Damper,
}

impl PoolLog {
    pub fn new(namespace: &Namespace) -> Self {
        Self {
            namespace: namespace.clone(),
            seen: HashMap::new(),
        }
    }

    /// Returns an entry to one worker for each change. An override has entries of its own.
    pub fn note(&mut self, cx: &Context, pool: &PoolView) -> Option<AuditEntry> {
        let state = state_to_log(pool, self.seen.get(pool.name).map(|it| it.state));
        let new = || Seen {
            state,
            check_at: cx.now.saturating_add(MUST_LAST),
        };
        if self.seen.len() > MOST_POOLS_SEEN {
            self.seen.clear();
        }
        let seen = self.seen.entry_ref(pool.name).or_insert_with(new);
        if seen.state != state || pool.position != Position::Auto {
            *seen = new();
        }
        if cx.now < seen.check_at || state == State::Testing {
            return None;
        }
        seen.check_at = cx.now.saturating_add(RECHECK_INTERVAL);
        let key = self.namespace.key("pool-state.1", pool.name);
        let change = store::update(cx.store, &key, |bytes| {
            let mut logged: Logged = bytemuck::try_pod_read_unaligned(bytes).unwrap_or_default();
            let before = *LOGGED.get(logged.state as usize).unwrap_or(&State::Open);
            let note = (before != state)
                .then(|| logged.damper.admit(cx.now))
                .flatten();
            logged.state = LOGGED.iter().position(|it| *it == state).unwrap_or(0) as u64;
            (
                note.map(|_| bytemuck::bytes_of(&logged).to_vec()),
                (before, note),
            )
        });
        let (before, note) = change.ok()?;
        if (before, state) == (State::Open, State::Open) {
            seen.check_at = cx.now.saturating_add(CALM_RECHECK_INTERVAL);
        }
        let note = note?;
        let mut reason = pool.evidence();
        if pool.policy.mode == Mode::Observe {
            reason += "; traffic is unchanged, as it is in observe mode";
        }
        let (path, change) = (Target::pool_path(pool.name), (before.name(), state.name()));
        Some(AuditEntry {
            pool: Some(pool.name.to_owned()),
            ..AuditEntry::automatic(cx.wall, path, change, reason + note)
        })
    }
}

fn state_to_log(pool: &PoolView, before: Option<State>) -> State {
    // A limit that is always in force queues every burst, which is no news. But once it has
    // shed, it is full until its queue has emptied.
    let needs_no_proof = matches!(pool.reason, Reason::SetByPolicy | Reason::OverTarget);
    let is_burst = needs_no_proof
        && before != Some(State::Full)
        && pool.readings.health.confirmed_shed_ratio().is_none();
    match pool.state() {
        _ if is_burst => State::Open,
        state => state,
    }
}
