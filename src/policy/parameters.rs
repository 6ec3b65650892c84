//! The tuned numbers of the `auto` limit.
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
            $($(#[doc = $doc])+ pub(crate) $name: f64,)+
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
    /// Arrivals are counted over one mean latency in so many, so that headroom keeps up with a step.
    surge_speed: 2.0,
    /// Answers that make a first baseline.
    first_answers: 8.0,
    /// Answers that a new endpoint learns its calm from even under strain, having no other.
    young_answers: 24.0,
    /// Answers that a recent mean latency is taken over.
    recent_answers: 50.0,
    /// The weight of an answer in its endpoint's recent mean.
    mean_weight: 0.06,
    /// The weight of a quicker answer in its recent latency.
    quicker_weight: 0.3,
    /// That of a slower one. The ratio puts the figure near the lower quartile.
    slower_weight: 0.12,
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
    /// Evidence of a slowdown from which the baseline ignores an endpoint, so as not to learn a queue.
    cautious_evidence: 6.0,
    /// The share of requests, from the quickest up, by which a cohort is judged. Whatever they all
    /// share slows these too, and a sick replica, cache misses or hung requests do not.
    quick_share: 0.34,

    // The limit of an open pool, at which a test begins.

    /// Slots before the first answers, when nothing tells a slow service from a full one.
    cold_limit: 32.0,
    /// The fewest slots afterwards, so that a small burst does not wait.
    least_headroom: 10.0,
    /// The factor on the usual number in flight that a healthy service seldom reaches.
    usual_headroom: 2.3,
    /// The factor on it up to which the pool is calm, and the baseline learns.
    calm_headroom: 1.2,
    /// Poisson deviations that are added to each of those, for chance.
    chance_deviations: 2.0,
    /// The further factor for a service that calls itself with no trace.
    nested_headroom: 3.0,
    /// Seconds for which it applies after a test has held up the inner calls.
    nested_seconds: 600.0,

    // Detection: how long a test holds a request.

    /// Seconds at least, since nearly every client allows them.
    least_wait: 0.25,
    /// Seconds before the first answers.
    cold_wait: 1.0,
    /// Otherwise this many of its endpoint's recent quick latencies, times their skew.
    wait_latencies: 5.0,
    /// The factor on the recent mean over the quick latency that bounds that skew.
    skew_factor: 1.3,
    /// Each unit of evidence up to this adds that wait again, as a full service would be slower still.
    most_wait_evidence: 2.0,

    // Detection: the steps of a test.

    /// Evidence of a slowdown in one endpoint that makes it part of a test.
    suspect_evidence: 2.0,
    /// Answers that a cohort needs before it counts.
    least_answers: 5.0,
    /// Slow requests that a cut needs, since a few are slow by chance.
    least_slow: 6.0,
    /// Seconds that a step lasts at least, so that every worker has reported.
    least_step: 0.06,
    /// Latencies after which a step ends in any case.
    step_latencies: 3.0,
    /// The factor on that time for a rise that has nothing to be compared with.
    idle_step: 0.4,
    /// The factor on it for a cut that is finding evidence.
    promising_step: 2.0,
    /// Waits after which a cut ends, since the held requests then go past it anyway.
    cut_waits: 2.0,
    /// Cuts after which a test only rises, since each delays a healthy service's requests. A rise
    /// that makes like requests slower earns one more.
    most_cuts: 3.0,
    /// Poisson deviations by which arrivals must outrun answers for a cut with no new evidence.
    clear_growth: 1.5,
    /// The factor on the number in flight in a cut. A milder one is lost in the noise.
    test_cut: 0.4,
    /// The factor on it in a rise.
    test_rise: 2.0,
    /// The factor on it after a cut that decided nothing, so that a full service is not pushed far.
    retest_rise: 1.2,
    /// Turnovers of the slots during one wait, under which a test takes itself for the cause and lets all go.
    least_turnovers: 1.5,
    /// Answers that would have come in a silence, from which it does so at once if arrivals fall too.
    stuck_answers: 6.0,
    /// Requests that must end in a cut before a demand that has not grown ends it.
    steady_endings: 30.0,
    /// The factor on the number in flight after such a cut. A service that thrashes may just have caught up.
    steady_rise: 1.5,
    /// The factor on Envoy's own delay under which a rise of latency is not put down to the service.
    proxy_delay_factor: 4.0,

    // Detection: evidence.

    /// The share of requests, from the quickest up, that two cohorts are compared by.
    compared_share: 0.45,
    /// The power of the number in flight that the latency of a full service is taken to follow.
    /// It is 1 or more past the knee, and a cut may go under the knee.
    full_elasticity: 0.7,
    /// The least log between two numbers in flight whose latencies are worth comparing.
    least_contrast: 0.25,
    /// Evidence that proves the service full: odds of 90 to 1.
    proof_evidence: 4.5,
    /// Evidence either way that ends one step of a test.
    step_evidence: 2.0,
    /// The most evidence that a rise adds, since latency may have risen for another reason.
    rise_evidence: 1.0,
    /// The share of older evidence that outlasts an undecided cut, so that chance does not add up.
    evidence_kept: 0.5,
    /// The share of a slow cohort's latency from which a silence was a pause, and explains it.
    pause_share: 0.8,
    /// Requests of the dearest endpoint that may be silent together in a service of one worker.
    blocking_requests: 4.0,

    // Detection: which endpoints.

    /// Evidence of its own that an endpoint needs to be part of a proof, if none is exempt.
    shared_evidence: -0.3,
    /// The same if some are, since the trouble is then known not to be everyone's.
    local_evidence: 1.0,
    /// Evidence of a slowdown that makes another endpoint part of a proven overload.
    join_evidence: 7.0,
    /// Evidence that an endpoint is quick beside slow ones, which exempts it.
    exempt_evidence: 6.0,
    /// The factor on its calm median by which an endpoint must be slow for that comparison.
    contrast_factor: 2.0,

    // Detection: collapse and silence.

    /// Lost requests, with no newer one answered, that show a collapse.
    collapse_losses: 8.0,
    /// The factor on the number in flight in a drain, far under the knee since the service may still
    /// be at work for clients that have left.
    drain_cut: 0.25,
    /// The log by which latency must fall in a round for a drain to go on.
    drain_fall: 0.15,
    /// Client deadlines after which a drain that has measured and lost nothing is given up.
    drain_deadlines: 5.0,
    /// Mean latencies of silence after which one more request goes past the limit each latency.
    silent_latencies: 6.0,

    // Detection: the end of a proof.

    /// Rounds in a row in which the queue did not grow, which end the proof.
    met_rounds: 3.0,
    /// Poisson deviations by which it may grow in such a round.
    steady_deviations: 0.5,
    /// Seconds that the proof outlasts the last refusal, since the refused come back.
    retry_seconds: 5.0,
    /// Probe intervals before the first check of the proof.
    first_check: 2.0,
    /// The factor on that for each check that the proof passes, since each costs goodput.
    check_backoff: 4.0,
    /// The share of its throughput at a check under which a service is checked afresh.
    checked_share: 0.6,
    /// The most intervals between two checks.
    check_intervals: 64.0,
    /// The log of latency over the calm's under which checks are that rare. Probes find room there.
    check_from: 0.8,
    /// Mean latencies that a check lasts.
    check_latencies: 2.5,
    /// The power of the number in flight that latency must stay under in a check that finds room.
    check_elasticity: 0.35,
    /// The factor on the number in flight at which such room revokes the proof: three doublings.
    revoking_rise: 7.8,
    /// The same once no request waits: one doubling.
    meeting_rise: 1.8,
    /// The factor on arrivals, once refusals begin, that shows closed-loop clients. A few retries make less.
    rebound_factor: 10.0,
    /// Seconds for which the pool then stays open to them, unless it collapses.
    rebound_seconds: 300.0,

    // Observing.

    /// Arrivals that a window needs, and answers that an estimate of the capacity needs.
    observed_arrivals: 20.0,
    /// The share of answers that are not slow which rules out a queue. In the calm it is over half.
    observed_quick: 0.12,

    // The bulkhead.

    /// The pool's calm latencies by which a flow is slower than the others when it is dear.
    dear_factor: 3.0,
    /// The pool's calm latencies under which a flow that is held back is no longer dear.
    still_dear: 2.5,
    /// Requests that show that. Fewer may be its tail.
    dear_requests: 5.0,
    /// Its least share of the slots. It must also hold as many as all did in the calm.
    dear_share: 0.2,
    /// The factor on its calm rate or latency that an endpoint needs too, as a steady one is no cause.
    grown_factor: 3.0,
    /// Requests with no quick answer among them that make a stall.
    stall_requests: 5.0,
    /// The pool's calm latencies that a stall lasts before the dear flow is stopped.
    stall_latencies: 3.0,
    /// The least seconds of that, since a shorter wait costs no client its answer.
    least_stall: 0.1,
    /// Requests of the others that a round needs.
    bulkhead_requests: 8.0,
    /// The pool's calm latencies that a round lasts.
    bulkhead_latencies: 6.0,
    /// The others' quick latency over their calm median from which the dear flow gets fewer slots.
    bulkhead_slow: 3.5,
    /// The same from which they are taken to find a queue.
    bulkhead_calm: 2.2,
    /// The same up to which they may have become slower by themselves, and so get more slots.
    blocked_slowdown: 12.0,
    /// The pool's calm latencies in which the ceiling on blocked others doubles.
    ceiling_latencies: 24.0,
    /// The factor of a step of the dear flow's limit. A dear request cannot be taken back, so it is small.
    bulkhead_step: 1.1,
    /// The factor on the number of such steps before the proof, so that a mistake is soon over.
    trial_haste: 1.5,
    /// The factor on the number that was too many past which there is room after all.
    bulkhead_room: 1.2,
    /// The share of that number under which the dear flow no longer explains slow others.
    few_share: 0.25,
    /// The factor on the others' latency in a round that shows them to be catching up.
    improvement: 0.9,
    /// Rounds that the dear flow does not explain, after which it goes free.
    unexplained_rounds: 3.0,
    /// The least share of a dear request's latency that the others spend behind it, if one blocks them.
    least_blocked: 0.15,
    /// The usual number in flight under which one may.
    small_service: 3.0,
    /// Seconds after which others that have not been back at their calm are slow for another reason.
    bulkhead_seconds: 10.0,

    // Sizing: rounds and steps.

    /// The standard error of log latency that a round aims at while the limit takes large steps.
    seek_error: 0.24,
    /// The fewest answers in such a round.
    seek_answers: 7.0,
    /// Turnovers of the slots after which it ends with a larger error.
    seek_turnovers: 2.4,
    /// The most such rounds before probing begins.
    seek_rounds: 6.0,
    /// The log of the largest step, up or down.
    seek_step: 0.85,
    /// The log of a step that is small enough for probing to begin.
    settled_step: 0.4,
    /// The chance of room at which large steps go on, or begin again.
    sure_room: 0.85,
    /// Mean latencies in a probe interval, before it is rounded up to a power of two.
    interval_latencies: 5.0,
    /// Mean latencies at the start of a probe that are left out, while the new limit takes effect.
    probe_lead: 0.15,
    /// The log of a probe's amplitude.
    amplitude: 0.11,
    /// The factor on the amplitude in the first intervals, while the knee is in doubt.
    first_amplitude: 1.7,
    /// Intervals after which probes are half as frequent, and again after twice as many.
    probe_backoff: 8.0,
    /// The log that a proxy adds to a common probe at random, which shows whether it is alone.
    private_amplitude: 0.06,
    /// The log of the largest rise in an interval, unless there is surely room.
    probe_rise: 0.2,
    /// The share of the way to the best limit that a lone proxy goes in an interval.
    lone_gain: 0.8,
    /// The chance of other proxies from which a proxy acts wholly as one among others.
    sure_sharing: 0.6,
    /// The share of the excess latency that it then takes back in an interval.
    shared_gain: 0.55,
    /// The share of its demand that it is drawn to, so that none takes the others' slots.
    fair_share: 0.4,
    /// The strength of that pull, as a power. It is weak since the true share is not known.
    fair_pull: 0.07,
    /// The share for tasks of several calls. It is higher, as a refused task makes no more calls.
    task_share: 0.7,
    /// The pull towards it, as a power. It is strong, since unequal shares waste whole tasks.
    task_pull: 0.5,
    /// The log of the most that it adds to a limit, as no proxy has that share in a deep overload.
    most_task_rise: 0.1,
    /// The share of requests that are later calls of a task from which that pull applies in full.
    sure_tasks: 0.15,

    // Sizing: the guard.

    /// The power of the number in flight that latency must follow for a descent to go on.
    descent_elasticity: 0.4,
    /// The log of latency over the calm's at which a descent ends, as the knee is near.
    descent_margin: 0.5,
    /// The log by which the floor of latency rises in a round, for a service that has become slower.
    floor_rise: 0.017,
    /// The log of latency over that floor from which the service is taken to have a queue.
    queue_margin: 0.2,
    /// The further log over which rises then fade.
    queue_range: 0.4,
    /// The share of a rise that is always allowed, so that a wrong floor does not pin the limit.
    least_rise_share: 0.15,
    /// The factor on the usual number in flight that a surge keeps, so that no proxy is starved.
    surge_floor: 1.7,
    /// The log of latency over the calm's under which a full limit surely has room.
    calm_margin: 0.1,
    /// The factor on the limit then, which soon undoes a false proof.
    calm_rise: 1.4,
    /// The share of an earlier round's throughput under which a lower limit was too low.
    fallen_share: 0.7,
    /// The deviation of log latencies from which that applies, as with a cache's hits and misses.
    noisy_deviation: 1.8,
    /// The share of requests whose loss ends a probe early.
    alarming_losses: 0.03,
    /// The log of the cut for each share of requests lost, since those leave work behind.
    loss_cut: 5.0,

    // Sizing: the posterior.

    /// The log by which the knee's prior falls by e above the usual number in flight.
    knee_reach: 1.5,
    /// Slots that a request adds to those that it finds in flight, as it is not always there.
    own_slot: 0.7,
    /// The standard error of the baseline's log latency, beyond chance.
    baseline_error: 0.08,
    /// The same for a baseline from a cold start, which may have been overloaded already.
    cold_baseline_error: 0.4,
    /// The same for the round that proved the service full, in which the load was changing.
    onset_error: 0.15,
    /// The least standard error of any round's log latency, since a real service is noisy.
    least_error: 0.025,
    /// The factor on a round's error by chance, since its requests are not independent.
    error_factor: 1.1,
    /// The error of a shape, as a share of each move past its knee.
    shape_error: 0.08,
    /// The same as a share of the rise that it gives the calm.
    prior_shape_error: 0.2,
    /// The variance that the log of the idle latency gains in a round, as a service drifts.
    wander: 0.0001,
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
    /// The odds that a new knee comes with the calm's latency. It is the way back for a proxy that
    /// took the others' load for a slowdown.
    restored_odds: 0.35,
    /// The odds that other proxies share the service.
    shared_odds: 2.0,
    /// The share of a proxy's step that the others do not make too.
    lone_share: 0.35,
    /// The same for the random part of a probe.
    private_share: 0.5,
    /// The error of those shares, as a share of the step.
    lone_error: 0.6,
    /// The log by which the others move a proxy's share in a round.
    share_drift: 0.06,
    /// The power of latency by which throughput is discounted, so that a flat peak has a best limit.
    latency_price: 0.08,
    /// The factor on a typical request's share of the mean work, since waits are uneven too.
    typical_discount: 0.78,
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
}
