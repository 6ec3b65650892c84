//! Every tuned number of the `auto` limit.
//!
//! No policy sets them. `make sweep ARGS="overloads --set NAME=VALUE"` scores another value, and a
//! rule that does not buy 0.3 points of mean goodput, or less harm, has no place here.
//!
//! "Log" is a natural logarithm, so 0.1 is about 10%. "Evidence" is a log of odds.

macro_rules! parameters {
    ($($(#[doc = $doc:literal])+ $name:ident: $value:literal,)+) => {
        #[derive(Clone, Debug, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Parameters {
            $($(#[doc = $doc])+ pub(super) $name: f64,)+
        }

        impl Default for Parameters {
            fn default() -> Self {
                Self { $($name: $value,)+ }
            }
        }
    };
}

parameters! {
    // Sampling.

    /// Mean latencies that the baseline remembers, so that a slowly growing queue stays unusual.
    baseline_latencies: 50.0,
    /// The least seconds that it remembers, for a fast service.
    baseline_seconds: 5.0,
    /// Mean latencies of calm after which the service cannot have been overloaded all along.
    firm_latencies: 15.0,
    /// The factor on the usual rate from which arrivals are a surge.
    surge_factor: 1.6,
    /// Answers that make a first baseline.
    first_answers: 8.0,
    /// Answers that a recent mean latency is taken over.
    recent_answers: 50.0,
    /// Mean latencies after which a request that newer ones overtake stops counting in the limit.
    long_running_latencies: 15.0,
    /// Mean latencies past which such a request was a long poll, and not a slow kind of work.
    long_poll_latencies: 60.0,
    /// The log by which an answer is over its endpoint's calm median when it counts as slow.
    slow_margin: 0.26,
    /// Evidence of a slowdown from one slow answer: 85% of them are slow then, and half otherwise.
    slow_evidence: 0.53,
    /// Evidence against one from a quick answer, by the same shares.
    quick_evidence: 1.2,
    /// The share of requests, from the quickest up, by which a cohort is judged. Whatever they all
    /// share slows these too, and a sick replica, cache misses or hung requests do not.
    quick_share: 0.34,

    // The limit of an open pool, at which a test begins.

    /// Slots before the first answers, when nothing tells a slow service from a full one.
    cold_limit: 32.0,
    /// The fewest slots afterwards, so that a small burst does not wait.
    least_headroom: 10.0,
    /// The factor on the usual number in flight.
    usual_headroom: 2.3,
    /// The factor on the number that the present arrivals need at the calm latency.
    surge_headroom: 1.4,
    /// The factor on that number up to which the pool is calm, and the baseline learns.
    calm_headroom: 1.2,
    /// Poisson deviations that are added to each of those, for chance.
    chance_deviations: 2.0,

    // Detection.

    /// Seconds that a test may hold a request at least, since nearly every client allows them.
    least_wait: 0.25,
    /// Seconds that it may hold one before the first answers.
    cold_wait: 1.0,
    /// Otherwise it may hold one for this many of its endpoint's recent quick latencies.
    wait_latencies: 5.0,
    /// That wait grows with this power of the mean latency over the median, as a cut's duration does.
    wait_skew_power: 1.0,
    /// It grows by this share for each unit of evidence that the service is full.
    wait_per_evidence: 0.5,
    /// Evidence of a slowdown in one endpoint that makes it part of a test.
    suspect_evidence: 1.5,
    /// Evidence over all such endpoints that is worth a cut.
    cut_evidence: 4.0,
    /// Evidence that makes another endpoint part of a proven overload.
    join_evidence: 7.0,
    /// Evidence that an endpoint is quick beside slow ones, which exempts it.
    exempt_evidence: 6.0,
    /// The factor on its calm median by which an endpoint must be slow for that comparison.
    contrast_factor: 2.0,
    /// Answers that a cohort needs before it counts.
    least_answers: 4.0,
    /// The factor on the number in flight in a test's cut.
    test_cut: 0.4,
    /// The factor on it in a test's rise.
    test_rise: 2.0,
    /// The power of the number in flight that the latency of a full service is taken to follow.
    /// It is 1 or more past the knee, and a cut may go under the knee.
    full_elasticity: 0.7,
    /// The least log between two numbers in flight whose latencies are worth comparing.
    least_contrast: 0.25,
    /// Evidence that proves the service full.
    proof_evidence: 4.5,
    /// Evidence either way that ends one step of a test.
    step_evidence: 2.0,
    /// The most evidence that a rise adds, since latency may have risen for another reason.
    rise_evidence: 1.5,
    /// Latencies after which a step ends in any case.
    step_latencies: 3.0,
    /// The factor on Envoy's own delay under which a rise of latency is not put down to the service.
    proxy_delay_factor: 4.0,
    /// Lost requests, with no newer one answered, that show a collapse.
    collapse_losses: 8.0,
    /// The factor on the number in flight in a drain, far under the knee since the service may still
    /// be at work for clients that have left.
    drain_cut: 0.25,
    /// The log by which latency must fall in a round for a drain to go on.
    drain_fall: 0.15,
    /// The factor on the limit in a check of the proof.
    check_rise: 2.0,
    /// The power of that factor by which completions must rise to revoke the proof.
    check_elasticity: 0.7,
    /// The most probe intervals between two checks. They begin at four and double.
    check_intervals: 32.0,
    /// Rounds in a row with demand met that end the proof.
    met_rounds: 3.0,
    /// Mean latencies of silence after which one more request goes past the limit each latency.
    silent_latencies: 6.0,

    // Sizing: rounds and steps.

    /// The standard error of log latency that a round aims at while the limit takes large steps.
    seek_error: 0.24,
    /// Turnovers of the slots after which such a round ends with a larger error.
    seek_turnovers: 2.4,
    /// The most such rounds before probing begins.
    seek_rounds: 6.0,
    /// The log of the largest step, up or down.
    seek_step: 0.85,
    /// The log of a step that is small enough for probing to begin.
    settled_step: 0.4,
    /// Mean latencies in a probe interval, before it is rounded up to a power of two.
    interval_latencies: 5.0,
    /// Mean latencies at the start of a probe that are left out, while the new limit takes effect.
    probe_lead: 0.15,
    /// The log of a probe's amplitude.
    amplitude: 0.15,
    /// The factor on the amplitude in the first intervals, while the knee is in doubt.
    first_amplitude: 1.7,
    /// Intervals after which probes are half as frequent, and again after twice as many.
    probe_backoff: 8.0,
    /// The log by which a proxy varies a common probe at random, which shows whether it is alone.
    private_amplitude: 0.1,
    /// The share of the way to the best limit that a lone proxy goes in an interval.
    lone_gain: 0.8,
    /// The share of the excess latency that a proxy among others takes back in an interval.
    shared_gain: 0.55,
    /// The share of its demand that such a proxy is drawn to, so that none takes the others' slots.
    fair_share: 0.4,
    /// The strength of that pull, as a power. It is weak since the true share is not known.
    fair_pull: 0.07,
    /// The log of the largest rise in an interval, unless there is surely room.
    probe_rise: 0.2,
    /// The log by which the latency of a round is raised for each share of its requests that are
    /// lost. Losses hide in the tail, and leave work behind in the service.
    loss_penalty: 2.5,

    // Sizing: the posterior.

    /// The log by which the knee's prior falls by e above the usual number in flight.
    knee_reach: 1.5,
    /// The standard error of the baseline's log latency, beyond chance.
    baseline_error: 0.08,
    /// The same for a baseline from a cold start, which may have been overloaded already.
    cold_baseline_error: 0.4,
    /// The odds that the service itself has changed, when an overload begins with no more traffic.
    unexplained_odds: 24.0,
    /// The same odds when a surge explains the overload.
    surge_odds: 0.04,
    /// The mean log of a sudden slowdown.
    slowdown: 1.6,
    /// The variance of that log, and of a recovery's.
    change_variance: 0.5,
    /// The odds of a slowdown in each later round.
    slower_odds: 0.0005,
    /// The odds of a recovery in each later round.
    faster_odds: 0.012,
    /// The odds of another number of workers in each later round.
    resize_odds: 0.006,
    /// The least standard error of a round's log latency, since a real service is noisy.
    least_error: 0.025,
    /// The error of a shape, as a share of each move past its knee.
    shape_error: 0.08,
    /// The odds that other proxies share the service.
    shared_odds: 2.0,
    /// The share of a proxy's step that the others do not make too.
    lone_share: 0.35,
    /// The log by which the others move a proxy's share in a round.
    share_drift: 0.06,
    /// The power of latency by which throughput is discounted, so that a flat peak has a best limit.
    latency_price: 0.08,
    /// The prior chance that a service thrashes past its knee.
    thrashing_chance: 0.3,
    /// The power of the number in flight that its latency then follows.
    thrashing_exponent: 1.25,
    /// The prior chance that it is contended. The rest queue.
    contended_chance: 0.22,
    /// The share of a contended service's drag at its knee that comes from serial work.
    serial_drag: 0.43,
    /// The log of the rise of latency that proxies which share a queueing service aim at.
    queueing_aim: 0.28,
    /// The same for a thrashing service, which loses throughput by it.
    thrashing_aim: 0.13,
    /// The same for a contended one, whose peak is at about twice its idle latency.
    contended_aim: 0.7,
    /// The share of the room under the knee that they count, since latency does not show it.
    room_share: 0.2,
    /// The odds that a new knee comes with the calm's latency. It is the way back for a proxy that
    /// took the others' load for a slowdown.
    restored_odds: 0.35,
    /// x
    onset_error: 0.15,
    /// x
    error_factor: 1.1,
    /// x
    sure_room: 0.85,
    /// x
    sure_sharing: 0.6,
    /// x
    private_down: 0.0,
    /// x
    private_share: 0.5,
    /// x
    typical_discount: 0.78,
    /// x
    own_slot: 0.7,
    /// x
    prior_shape_error: 0.2,
    /// x
    wander: 0.0001,
    /// x
    lone_error: 0.6,
}
