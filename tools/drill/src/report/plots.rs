//! One drill over time, with a line for each contender.

use spillway_plot::{BLUE, GREEN, GREY, Line, ORANGE, PURPLE, Plot, RED, Stroke};

use crate::load::{Record, Retries};
use crate::run::{Contender, Run, Sample};
use crate::score::series::{self, Bins, Series};
use crate::score::{Contest, Measure};
use crate::statistics::quantile;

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
pub fn of(contest: &Contest) -> Vec<Plot> {
    let drill = &contest.drill;
    let bins = Bins::of(drill);
    let protected = |run: &Run, figure: fn(Vec<&Record>) -> f64| {
        bins.by_due(run.records.iter().filter(|it| drill.protects(it)), figure)
    };
    let mut plots = vec![
        goodput(contest),
        compare(contest, "Protected requests served, %", |run| {
            protected(run, |bin| series::served_percent(bin))
        }),
        compare(contest, "Latency of protected requests, p99 in ms", |run| {
            protected(run, |bin| series::p99_ms(bin))
        }),
        gauge(contest, "Concurrency limit", |it| it.limit),
        depth(contest, "Queue depth in the proxy", |it| it.proxy_queue),
        depth(contest, "Queue depth in the service", |it| {
            Some(it.service_queue)
        }),
    ];
    if !matches!(drill.load.retries, Retries::Never) {
        let retries = |run: &Run| bins.rate(series::retry_times(run));
        plots.insert(1, compare(contest, "Retries per second", retries));
    }
    if drill.target(Measure::Relapses).is_some() {
        plots.insert(1, marks(contest));
    }
    for plot in &mut plots {
        plot.shaded = Some(drill.judged.clone());
    }
    plots
}

fn compare(contest: &Contest, title: &str, series: impl Fn(&Run) -> Series) -> Plot {
    let lines = contest.runs.iter().map(|run| {
        let label = run.contender.label(&contest.drill);
        let line = Line::new(label, colour(run.contender), series(run));
        match run.contender {
            Contender::Spillway => line.with_stroke(Stroke::Bold),
            _ => line,
        }
    });
    Plot::new(title, lines.filter(|line| !line.points.is_empty()))
}

fn goodput(contest: &Contest) -> Plot {
    let bins = Bins::of(&contest.drill);
    let mut plot = compare(contest, "Goodput, requests per second", |run| {
        let served = run.records.iter().filter(|it| it.served().is_some());
        bins.rate(served.map(|record| record.last().ended))
    });
    let offered = contest.runs.iter().take(1).map(|run| {
        let rate = bins.rate(run.records.iter().map(|record| record.due));
        Line::new("Offered", GREY, rate).with_stroke(Stroke::Dashed)
    });
    plot.lines.splice(0..0, offered);
    plot
}

/// Scaled to the protected contenders' usual range: one runaway line would flatten the others.
fn gauge(contest: &Contest, title: &str, read: fn(&Sample) -> Option<f64>) -> Plot {
    let points = |run: &Run| -> Series {
        let point = |sample: &Sample| Some((sample.at, read(sample)?));
        run.samples.iter().filter_map(point).collect()
    };
    let protected = (contest.runs.iter()).filter(|run| run.contender != Contender::None);
    let usual = protected.map(|run| quantile(run.samples.iter().filter_map(read), 0.9));
    Plot {
        ceiling: Some(2.0 * usual.fold(10.0, f64::max)),
        ..compare(contest, title, points)
    }
}

/// Averaged, because a short queue jumps from one sample to the next.
fn depth(contest: &Contest, title: &str, read: fn(&Sample) -> Option<f64>) -> Plot {
    let mut plot = gauge(contest, title, read);
    for line in &mut plot.lines {
        line.points = Bins::of(&contest.drill).mean(std::mem::take(&mut line.points));
    }
    plot
}

fn marks(contest: &Contest) -> Plot {
    let bins = Bins::of(&contest.drill);
    let lines = contest.run_of(Contender::Spillway).map(|run| {
        let brownout = bins.marked_percent(run, |marks| marks.brownout);
        let soft_kill = bins.marked_percent(run, |marks| marks.soft_kill);
        [
            Line::new("Browned out", BLUE, brownout),
            Line::new("Soft-killed", ORANGE, soft_kill),
        ]
    });
    Plot::new(
        "Spillway's degraded responses, %",
        lines.into_iter().flatten(),
    )
}
