//! `when`.

use serde::Deserialize;
use serde_json::Value;

use super::error::{At, PolicyError, Result, describe, nearest, quote};
use super::pool::Pools;
use super::scalars::{OneLine, Span, as_number, as_share};
use crate::policy::{Limit, OutsideSignal, Pool, Signal, Trigger};
use crate::time::{MILLISECOND, Micros, SECOND};

const DEFAULT_HOLD: Micros = 10 * SECOND;
pub(super) const DEFAULT_RAMP: Micros = 10 * SECOND;

#[derive(Clone, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "When")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenTrigger {
    /// queue_depth (the default), queue_delay, in_flight, latency_p95, latency_p99, shed_ratio,
    /// error_ratio, or a name from `signals`.
    signal: Option<OneLine>,
    /// A named pool or an upstream cluster. Default: the request's own pool.
    pool: Option<OneLine>,
    /// Turns on at this value or above. If it is below `exit`, at this value or below.
    enter: Level,
    /// Turns off once the signal has stayed at this value or beyond for `hold`. Default: half of `enter`.
    exit: Option<Level>,
    /// Default: 10s.
    hold: Option<Span>,
}

/// A number, a share or a duration: the signal decides which.
#[derive(Clone, Deserialize)]
pub(super) struct Level(Value);

impl Level {
    fn of(self, signal: Signal) -> Result<f64> {
        if signal.is_time() {
            return Span::try_from(self.0).map(|Span(span)| span as f64);
        }
        let ratio = || as_share(&self.0).or_else(|| as_number(&self.0));
        let (level, expected) = match signal {
            Signal::Outside(_) => (ratio(), "a number"),
            Signal::ShedRatio | Signal::ErrorRatio => (
                ratio().filter(|ratio| (0.0..=1.0).contains(ratio)),
                "a ratio from 0 to 1, or a share such as \"5%\"",
            ),
            _ => (
                as_number(&self.0).filter(|&count| count >= 0.0),
                "a number of requests",
            ),
        };
        level.ok_or_else(|| PolicyError::found(describe(&self.0), expected))
    }
}

impl WrittenTrigger {
    pub(super) fn compile(self, outside: &[OutsideSignal]) -> Result<Trigger> {
        let named = self.signal.map(|OneLine(name)| find_signal(&name, outside));
        let signal = named
            .transpose()
            .at("signal")?
            .unwrap_or(Signal::QueueDepth);
        let written_enter = describe(&self.enter.0);
        let enter = self.enter.of(signal).at("enter")?;
        let exit = match self.exit {
            Some(exit) => exit.of(signal).at("exit")?,
            None if enter > 0.0 => enter / 2.0,
            None => return Err(PolicyError::found(written_enter, "a value above 0").at("enter")),
        };
        // Of the built-in signals, a low value is what a healthy service has.
        let may_fall = matches!(signal, Signal::Outside(_));
        if enter == exit || (enter < exit && !may_fall) {
            let relation = if may_fall { "other than" } else { "below" };
            let problem =
                format_args!("expected a value {relation} `enter`, which is {written_enter}");
            return Err(PolicyError::new(problem).at("exit"));
        }
        Ok(Trigger {
            signal,
            pool: self.pool.map(|OneLine(pool)| pool),
            enter,
            exit,
            hold: self.hold.map_or(DEFAULT_HOLD, |Span(hold)| hold),
        })
    }
}

fn find_signal(name: &str, outside: &[OutsideSignal]) -> Result<Signal> {
    let declared = outside
        .iter()
        .enumerate()
        .map(|(index, signal)| (signal.name.as_str(), Signal::Outside(index)));
    let known = Signal::BUILT_IN.into_iter().chain(declared);
    let found = known
        .clone()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, signal)| signal).ok_or_else(|| {
        PolicyError::unknown(
            "signal",
            name,
            &known.map(|(name, _)| name).collect::<Vec<_>>(),
        )
    })
}

/// `own_pools` are those of the requests that the trigger governs.
pub(super) fn check_can_fire(
    trigger: &Trigger,
    own_pools: &mut dyn Iterator<Item = &Pool>,
    pools: &Pools,
) -> Result<()> {
    let obstacles: Option<Vec<_>> = match &trigger.pool {
        Some(name) => obstacle(trigger, find_pool(name, pools).at("pool")?).map(|only| vec![only]),
        None => own_pools.map(|pool| obstacle(trigger, pool)).collect(),
    };
    match obstacles.unwrap_or_default().first() {
        Some(obstacle) => {
            Err(PolicyError::new(format_args!("this can never fire: {obstacle}")).at("enter"))
        }
        None => Ok(()),
    }
}

/// Any other name is taken for an upstream cluster's, unless it looks like a slip for a pool's.
fn find_pool<'p>(name: &str, pools: &'p Pools) -> Result<&'p Pool> {
    if let Some(pool) = pools.named.iter().find(|pool| pool.name == name) {
        return Ok(pool);
    }
    let names: Vec<_> = pools.named.iter().map(|pool| pool.name.as_str()).collect();
    match nearest(name, &names).filter(|near| near.len().abs_diff(name.len()) <= 1) {
        Some(near) => Err(PolicyError::new(format_args!(
            "unknown pool {}; did you mean `{near}`?",
            quote(name)
        ))),
        None => Ok(&pools.default),
    }
}

/// Why the signal cannot reach `enter` in this pool.
fn obstacle(trigger: &Trigger, pool: &Pool) -> Option<String> {
    match trigger.signal {
        Signal::QueueDepth | Signal::QueueDelay if pool.queue.size == Some(0) => {
            Some("`queue.size` is 0, so nothing waits; watch in_flight instead".to_owned())
        }
        Signal::QueueDepth | Signal::QueueDelay if pool.limit == Limit::None => {
            Some("with `algorithm: none` nothing waits; watch in_flight instead".to_owned())
        }
        Signal::QueueDepth => {
            let size = pool
                .queue
                .size
                .filter(|&size| f64::from(size) < trigger.enter)?;
            Some(format!("the queue holds at most {size}"))
        }
        Signal::QueueDelay => {
            let longest = |most: Micros, it: Option<Micros>| Some(most.max(it?));
            let timeout = pool.queue.timeouts.into_iter().try_fold(0, longest);
            let timeout = timeout.filter(|&timeout| (timeout as f64) < trigger.enter)?;
            Some(format!(
                "a request waits for at most {}ms",
                timeout / MILLISECOND
            ))
        }
        Signal::InFlight => match pool.limit {
            // The arriving request counts too.
            Limit::Fixed(max) | Limit::Auto { max, .. } | Limit::Aimd { max, .. } => {
                (f64::from(max) + 1.0 < trigger.enter)
                    .then(|| format!("at most {max} can be in flight"))
            }
            Limit::None => None,
        },
        _ => None,
    }
}
