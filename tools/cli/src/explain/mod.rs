//! `spillway explain`.

mod described;
mod wording;

use std::io::Write;

use spillway::policy::{Class, Kill, Policy};
use spillway::request::{Header, Request, path};

use crate::file::OnePolicy;
use crate::table;
use described::Described;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: OnePolicy,
    #[command(flatten)]
    request: Described,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let policy = self.policy.load()?;
        let (headers, attributes) = (self.request.headers()?, self.request.attributes()?);
        let headers: Vec<Header> = headers
            .iter()
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
            .collect();
        let request = Request::new(&headers, &attributes, &policy.identity);
        let mut explanation = Explanation {
            policy: &policy,
            request: &request,
            rows: Vec::new(),
        };
        explanation.follow_request();
        Ok(table::write(out, &explanation.rows)?)
    }
}

struct Explanation<'a> {
    policy: &'a Policy,
    request: &'a Request<'a>,
    rows: Vec<Vec<String>>,
}

impl Explanation<'_> {
    fn say(&mut self, topic: &str, text: impl Into<String>) {
        self.rows.push(vec![topic.to_owned(), text.into()]);
    }

    /// In the order in which the filter decides.
    fn follow_request(&mut self) {
        let Self {
            policy, request, ..
        } = *self;
        self.say("path", request.path().escape_ascii().to_string());
        // The values can be secrets, and this output gets pasted into tickets.
        let names = Vec::from_iter(
            request
                .query()
                .names()
                .map(|name| name.escape_debug().to_string()),
        );
        if !names.is_empty() {
            self.say("query", names.join(", "));
        }
        if let Some(admin) = &policy.admin
            && path::is_under(request.path(), admin.path.as_bytes())
        {
            let is_allowed = admin
                .allowed
                .as_ref()
                .is_none_or(|allowed| allowed.holds(request));
            let answer = if is_allowed {
                "answered by the filter"
            } else {
                "404, since admin.match does not hold"
            };
            return self.say("admin", answer);
        }
        if policy.exempt.first(request).is_some() {
            return self.say("exempt", "passes without a token or a slot");
        }
        self.identity();
        self.switches();
        self.rate_limits();
        self.pool();
    }

    fn identity(&mut self) {
        let Self {
            policy, request, ..
        } = *self;
        let address = request.address().map(|address| address.to_string());
        self.say("address", address.unwrap_or("unverified".to_owned()));
        self.say("caller", request.caller().label());
        let rule = policy.identity.class_rules.first(request);
        let by_rule = rule.map(|(position, _)| format!(", by class.rules[{position}]"));
        self.say(
            "class",
            format!("{}{}", request.class().name(), by_rule.unwrap_or_default()),
        );
    }

    fn switches(&mut self) {
        let Self {
            policy, request, ..
        } = *self;
        if !request.is_preflight() {
            for (_, feature) in policy.features.matching(request) {
                let kill = if request.class() == Class::Critical {
                    Kill::Soft
                } else {
                    feature.kill
                };
                let (effect, mode) = (
                    wording::feature(feature, kill, policy),
                    wording::mode(feature.mode),
                );
                self.say("feature", format!("{}: {effect}{mode}", feature.name));
            }
        }
        for (_, rule) in policy.shed.matching(request) {
            let (when, mode) = (
                wording::trigger(&rule.when, policy),
                wording::mode(rule.mode),
            );
            self.say("shed", format!("{}: {when}{mode}", rule.name));
        }
    }

    fn rate_limits(&mut self) {
        let Self {
            policy, request, ..
        } = *self;
        if request.is_preflight() {
            return self.say("rate limit", "none for a CORS preflight");
        }
        if policy.rate_limits.first(request).is_none() {
            return self.say("rate limit", "none");
        }
        for (_, rule) in policy.rate_limits.matching(request) {
            let (position, tier) = rule.tier_for(request);
            let by_override = position.map(|position| format!(", overrides[{position}]"));
            let (by_override, mode) = (by_override.unwrap_or_default(), wording::mode(rule.mode));
            let figures = wording::rate_limit(rule, tier, request);
            self.say(
                "rate limit",
                format!("{}{by_override}: {figures}{mode}", rule.name),
            );
        }
    }

    fn pool(&mut self) {
        let Self {
            policy, request, ..
        } = *self;
        let (name, pool) = match (policy.pools.first(request), request.upstream()) {
            (Some((_, pool)), _) => (pool.name.clone(), pool),
            (None, Some(cluster)) => (
                format!("{cluster}, the upstream's own"),
                &policy.default_pool,
            ),
            (None, None) => return self.say("pool", "none, so it takes no slot"),
        };
        self.say(
            "pool",
            format!(
                "{name}: {}{}",
                wording::slots(pool),
                wording::mode(pool.mode)
            ),
        );
        self.say("queue", wording::queue(pool, self.request.class()));
        self.say("brownout", wording::brownout(pool, policy));
    }
}
