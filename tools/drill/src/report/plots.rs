//! One round of a drill over time, with a line for each contender.

use spillway_sim::Point;
use spillway_sim::drills::{Drill, Measure};
use spillway_sim::plot::{BLUE, GREEN, GREY, Line, ORANGE, PURPLE, Plot, RED, Stroke};
use spillway_sim::statistics::{percent, quantile};

use crate::run::{Contender, Run};
use crate::servers::System;

pub fn colour(contender: Contender) -> &'static str {
    match contender {
        Contender::None => RED,
        Contender::Breaker => ORANGE,
        Contender::Adaptive => GREEN,
        Contender::Baseline => PURPLE,
        Contender::Spillway => BLUE,
    }
}

/// The most telling come first.
pub fn of(drill: &Drill, runs: &[Run]) -> Vec<Plot> {
    let round = Round { drill, runs };
    let mut plots = vec![
        round.goodput(),
        round.compare("Protected requests served, %", |point| {
            let protected = drill.protected(&point.loads);
            percent(protected.served, protected.offered)
        }),
        round.compare("Latency of protected requests, p99 in ms", |point| {
            Some(drill.protected(&point.loads).latency_ms(0.99))
                .filter(|&ms| ms > 0.0)
                .unwrap_or(f64::NAN)
        }),
        round.gauge("Concurrency limit", |point| point.limit),
        round.gauge("Queue depth in the proxy", |point| point.queue_depth),
    ];
    if System::of(drill).is_none() {
        plots.push(round.gauge("Queue depth in the service", |point| point.service_queue));
    }
    if drill.scenario.loads.iter().any(|load| load.retries > 0) {
        let retries = |point: &Point| round.per_second(point.retries);
        plots.insert(1, round.compare("Retries per second", retries));
    }
    if drill.target(Measure::Relapses).is_some() {
        plots.insert(1, round.marks());
    }
    for plot in &mut plots {
        plot.shaded = Some(drill.scenario.judged());
    }
    plots
}

struct Round<'a> {
    drill: &'a Drill,
    runs: &'a [Run],
}

impl Round<'_> {
    fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.drill.scenario.interval
    }

    /// Each figure is at the middle of its interval.
    fn line(
        &self,
        label: &str,
        colour: &'static str,
        run: &Run,
        figure: impl Fn(&Point) -> f64,
    ) -> Line {
        let half = self.drill.scenario.interval / 2.0;
        let points = run.outcome.timeline.iter();
        Line::new(
            label,
            colour,
            points.map(|point| (point.at + half, figure(point))),
        )
    }

    fn compare(&self, title: &str, figure: impl Fn(&Point) -> f64) -> Plot {
        let lines = self.runs.iter().map(|run| {
            let contender = run.contender;
            let line = self.line(contender.label(self.drill), colour(contender), run, &figure);
            match contender {
                Contender::Spillway => line.with_stroke(Stroke::Bold),
                _ => line,
            }
        });
        Plot::new(title, lines)
    }

    fn goodput(&self) -> Plot {
        let served = |point: &Point| self.per_second(point.tally.served);
        let mut plot = self.compare("Goodput, requests per second", served);
        let offered = |point: &Point| self.per_second(point.tally.offered);
        let offered = self.line("Offered", GREY, &self.runs[0], offered);
        plot.lines.insert(0, offered.with_stroke(Stroke::Dashed));
        plot
    }

    /// Scaled to the protected contenders' usual range: one runaway line would flatten the others.
    fn gauge(&self, title: &str, read: fn(&Point) -> u64) -> Plot {
        let protected = self
            .runs
            .iter()
            .filter(|run| run.contender != Contender::None);
        let usual =
            |run: &Run| quantile(run.outcome.timeline.iter().map(|it| read(it) as f64), 0.9);
        let mut plot = self.compare(title, |point| read(point) as f64);
        plot.ceiling = Some(2.0 * protected.map(usual).fold(10.0, f64::max));
        // A contender that has no such gauge reads 0.
        plot.lines
            .retain(|line| line.points.iter().any(|&(_, value)| value > 0.0));
        plot
    }

    fn marks(&self) -> Plot {
        let spillway = self
            .runs
            .iter()
            .filter(|run| run.contender == Contender::Spillway);
        let lines = spillway.flat_map(|run| {
            [
                self.line("Browned out", BLUE, run, |it| {
                    percent(it.tally.browned_out, it.tally.served)
                }),
                self.line("Soft-killed", ORANGE, run, |it| {
                    percent(it.tally.soft_killed, it.tally.served)
                }),
            ]
        });
        Plot::new("Spillway's degraded responses, %", lines)
    }
}
