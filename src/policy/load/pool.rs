//! `pools`, and the default pool that the top of the policy describes.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use super::Environment;
use super::concurrency::WrittenConcurrency;
use super::error::{At, Result};
use super::lists::{each, require_unique};
use super::matching::{Matcher, WrittenMatch};
use super::queue::WrittenQueue;
use super::reader::Reader;
use super::scalars::{Interval, Name, Span};
use super::trigger::{self, DEFAULT_RAMP, WrittenTrigger};
use crate::policy::{Brownout, Mode, Pool};
use crate::request::{Match, Rules, Stance};
use crate::time::{Micros, SECOND};

const DEFAULT_BROWNOUT_RAMP: Micros = 4 * SECOND;
const DEFAULT_BROWNOUT_RETRY_AFTER: Micros = 5 * SECOND;

/// What a pool leaves out comes from the top of the policy.
#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Pool")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenPool {
    name: Name,
    mode: Option<Mode>,
    r#match: Option<WrittenMatch>,
    concurrency: Option<WrittenConcurrency>,
    queue: Option<WrittenQueue>,
    brownout: Option<BrownoutOrFlag>,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Brownout")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenBrownout {
    /// Default: queue depth relative to the limit, or with no queue the requests in flight.
    when: Option<WrittenTrigger>,
    /// On the way out, the share of marked requests falls to 0 over this time. Default: 4s, or 10s with `when`.
    ramp: Option<Span>,
    /// Default: 5s.
    retry_after: Option<Interval>,
}

/// Read in a second step: an untagged enum would lose the path and the cause of a fault inside it.
#[derive(Deserialize)]
pub(super) struct BrownoutOrFlag(Value);

impl BrownoutOrFlag {
    /// `None` if it is turned off.
    pub(super) fn read(&self) -> Result<Option<WrittenBrownout>> {
        match bool::deserialize(Reader(&self.0)) {
            Ok(is_on) => Ok(is_on.then(WrittenBrownout::default)),
            Err(_) => WrittenBrownout::deserialize(Reader(&self.0))
                .map(Some)
                .at("brownout"),
        }
    }
}

/// The sections that the top of the policy and a pool have in common.
#[derive(Default)]
pub(super) struct Sections {
    concurrency: WrittenConcurrency,
    weights: Option<Rc<Rules<f64>>>,
    queue: WrittenQueue,
    brownout: Option<WrittenBrownout>,
}

impl Sections {
    pub(super) fn top(
        concurrency: Option<WrittenConcurrency>,
        queue: Option<WrittenQueue>,
        brownout: Option<BrownoutOrFlag>,
        matcher: &Matcher,
    ) -> Result<Self> {
        let mut concurrency = concurrency.unwrap_or_default();
        Ok(Self {
            weights: concurrency.take_weights(matcher)?,
            concurrency,
            queue: queue.unwrap_or_default(),
            brownout: brownout.map_or(Ok(Some(WrittenBrownout::default())), |own| own.read())?,
        })
    }

    fn compile(
        &self,
        name: String,
        mode: Mode,
        top: &Self,
        environment: &Environment,
    ) -> Result<Pool> {
        let concurrency = self
            .concurrency
            .compile(&top.concurrency)
            .at("concurrency")?;
        let inherited = top.brownout.clone().unwrap_or_default();
        let brownout = self
            .brownout
            .clone()
            .map(|own| own.compile(inherited, environment));
        Ok(Pool {
            name,
            mode,
            limit: concurrency.limit,
            reserve: concurrency.reserve,
            per_caller: concurrency.per_caller,
            release: concurrency.release,
            queue: self.queue.compile(&top.queue).at("queue")?,
            weights: self
                .weights
                .as_ref()
                .or(top.weights.as_ref())
                .cloned()
                .unwrap_or_default(),
            brownout: brownout.transpose().at("brownout")?,
        })
    }
}

impl WrittenBrownout {
    fn compile(self, top: Self, environment: &Environment) -> Result<Brownout> {
        let when = self
            .when
            .or(top.when)
            .map(|when| when.compile(&environment.signals));
        let retry_after = self.retry_after.or(top.retry_after);
        let default_ramp = if when.is_some() {
            DEFAULT_RAMP
        } else {
            DEFAULT_BROWNOUT_RAMP
        };
        Ok(Brownout {
            when: when.transpose().at("when")?,
            ramp: self
                .ramp
                .or(top.ramp)
                .map_or(default_ramp, |Span(ramp)| ramp),
            retry_after: retry_after.map_or(DEFAULT_BROWNOUT_RETRY_AFTER, |Interval(wait)| wait),
        })
    }
}

impl WrittenPool {
    fn compile(self, top: &Sections, environment: &Environment) -> Result<(Match, Pool)> {
        let mut concurrency = self.concurrency.unwrap_or_default();
        let sections = Sections {
            weights: concurrency.take_weights(&environment.matcher)?,
            concurrency,
            queue: self.queue.unwrap_or_default(),
            brownout: self
                .brownout
                .map_or_else(|| Ok(top.brownout.clone()), |own| own.read())?,
        };
        let pool = sections.compile(
            self.name.0,
            environment.mode_of(self.mode),
            top,
            environment,
        )?;
        Ok((
            environment
                .matcher
                .of_rule(self.r#match, Stance::Restricts)?,
            pool,
        ))
    }
}

pub(super) struct Pools {
    pub default: Pool,
    pub named: Rules<Pool>,
}

impl Pools {
    pub(super) fn compile(
        top: &Sections,
        written: Vec<WrittenPool>,
        environment: &Environment,
    ) -> Result<Self> {
        let default = top.compile(
            String::new(),
            environment.mode,
            &Sections::default(),
            environment,
        )?;
        require_unique(&mut written.iter().map(|pool| pool.name.0.as_str())).at("pools")?;
        let named = each(written, |pool| pool.compile(top, environment)).at("pools")?;
        let pools = Self {
            default,
            named: Rules::new(named),
        };
        pools.check_brownouts()?;
        Ok(pools)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Pool> {
        std::iter::once(&self.default).chain(self.named.iter())
    }

    /// A trigger that pools inherit has to be able to fire in one of them, and a pool's own in it.
    fn check_brownouts(&self) -> Result<()> {
        let when_of = |pool: &Pool| {
            pool.brownout
                .as_ref()
                .and_then(|brownout| brownout.when.clone())
        };
        let shared = when_of(&self.default);
        if let Some(when) = &shared {
            let mut users = self.all().filter(|pool| when_of(pool) == shared);
            trigger::check_can_fire(when, &mut users, self)
                .at("when")
                .at("brownout")?;
        }
        let check_own = |pool| match when_of(pool).filter(|own| shared.as_ref() != Some(own)) {
            Some(own) => trigger::check_can_fire(&own, &mut std::iter::once(pool), self),
            None => Ok(()),
        };
        let checked = each(self.named.iter().collect(), |pool| {
            check_own(pool).at("when").at("brownout")
        });
        checked.map(drop).at("pools")
    }
}
