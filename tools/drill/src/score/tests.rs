use super::*;
use crate::drill::{self, Variation};
use crate::load::Attempt;
use crate::service::Marks;
use crate::time::Seconds;

const CRITICAL: usize = 0;
const NORMAL: usize = 1;
const SERVED: Answer = Answer::Served(Marks {
    brownout: false,
    soft_kill: false,
});
const BROWNED_OUT: Answer = Answer::Served(Marks {
    brownout: true,
    soft_kill: false,
});
const REFUSED: Answer = Answer::Refused { retry_after: None };

fn record(traffic: usize, due: Seconds, answer: Answer) -> Record {
    let attempts = vec![Attempt {
        sent: due,
        ended: due + 0.1,
        answer,
    }];
    Record {
        traffic,
        due,
        attempts,
    }
}

fn run(contender: Contender, records: Vec<Record>) -> Run {
    Run {
        contender,
        records,
        samples: Vec::new(),
        proxied: 0,
    }
}

fn contest(name: &str, records: Vec<Record>) -> Contest {
    let mut drills = drill::all(&Variation::default()).into_iter();
    Contest {
        drill: drills.find(|drill| drill.name == name).unwrap(),
        runs: vec![run(Contender::Spillway, records)],
    }
}

fn shown(contest: &Contest, measure: Measure) -> String {
    contest.show(measure, &contest.runs[0])
}

#[test]
fn goodput_is_a_share_of_the_capacity_in_the_judged_phase() {
    let before = vec![record(NORMAL, 1.0, SERVED); 500];
    let served = vec![record(NORMAL, 10.0, SERVED); 1000];
    let refused = vec![record(NORMAL, 10.0, REFUSED); 9000];
    let records = [before, served, refused].concat();
    let goodput = |name| shown(&contest(name, records.clone()), Measure::Goodput);
    assert_eq!(goodput("spike"), "12.5%");
    assert_eq!(goodput("slowdown"), "50.0%");
}

#[test]
fn below_capacity_goodput_is_a_share_of_what_was_offered() {
    let mut records = vec![record(CRITICAL, 1.0, SERVED); 999];
    records.push(record(NORMAL, 1.0, REFUSED));
    assert!(contest("healthy", records.clone()).misses().is_empty());
    records.push(record(NORMAL, 1.0, Answer::TimedOut));
    assert_eq!(
        contest("healthy", records).misses(),
        ["healthy: Goodput 99.8%, target ≥ 99.9%"]
    );
}

#[test]
fn serving_nothing_misses_the_latency_target_too() {
    let contest = contest("spike", vec![record(CRITICAL, 10.0, REFUSED)]);
    assert_eq!(contest.misses().len(), 3);
}

#[test]
fn a_late_generator_counts_in_latency_and_is_reported() {
    let mut late = record(CRITICAL, 10.0, SERVED);
    late.due -= 0.05;
    let contest = contest("spike", vec![late]);
    assert_eq!(shown(&contest, Measure::ProtectedP99), "150 ms");
    assert!(contest.caveats()[0].contains("ran late, by 50 ms"));
}

#[test]
fn a_relative_target_needs_its_baseline() {
    let served = |count| {
        let mut records = vec![record(NORMAL, 10.0, REFUSED); 100];
        records[..count].fill(record(NORMAL, 10.0, SERVED));
        records
    };
    let mut contest = contest("brownout", served(80));
    let target = *contest.drill.target(Measure::Goodput).unwrap();
    assert_eq!(contest.met(&target), None);
    contest.runs.push(run(Contender::Baseline, served(50)));
    assert_eq!(contest.met(&target), Some(true));
    contest.runs[1].records = served(60);
    assert_eq!(contest.met(&target), Some(false));
}

#[test]
fn a_mark_that_returns_is_a_relapse_and_a_noisy_ramp_is_not() {
    let relapses = |marked_of_ten: &[usize]| {
        let second = |(second, &marked): (usize, &usize)| {
            let mut records = vec![record(NORMAL, second as f64, SERVED); 10];
            records[..marked].fill(record(NORMAL, second as f64, BROWNED_OUT));
            records
        };
        let records = marked_of_ten.iter().enumerate().flat_map(second).collect();
        shown(&contest("brownout", records), Measure::Relapses)
    };
    assert_eq!(relapses(&[0, 6, 10, 10, 7, 4, 5, 1, 0]), "0");
    assert_eq!(relapses(&[0, 10, 7, 4, 10, 0, 10, 0]), "2");
}
