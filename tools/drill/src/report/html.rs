//! The report as one page that loads nothing else.

use spillway_sim::drills::Measure;
use spillway_sim::plot::escape;

use super::{plots, target_text, worst_and_each};
use crate::contest::Contest;
use crate::run::Contender;
use crate::servers::System;

pub fn page(contests: &[Contest]) -> String {
    let verdicts: Vec<_> = contests.iter().flat_map(verdicts).collect();
    let met = verdicts.iter().filter(|&&met| met).count();
    format!(
        include_str!("page.html"),
        style = include_str!("style.css"),
        met = met,
        judged = verdicts.len(),
        misses = notes("miss", contests.iter().flat_map(Contest::misses)),
        links = contests.iter().map(link).collect::<String>(),
        sections = contests.iter().map(section).collect::<String>(),
    )
}

fn verdicts(contest: &Contest) -> impl Iterator<Item = bool> {
    let targets = contest.drill.targets.iter();
    targets.filter_map(|target| contest.met(target))
}

/// A style class, and a sign for readers who cannot tell its colour.
fn badge(met: Option<bool>) -> (&'static str, &'static str) {
    match met {
        Some(true) => ("met", "✓ "),
        Some(false) => ("miss", "✗ "),
        None => ("plain", ""),
    }
}

fn link(contest: &Contest) -> String {
    let (class, sign) = badge(verdicts(contest).reduce(|all, met| all && met));
    let name = contest.drill.name;
    format!("<a class='{class}' href='#{name}'>{sign}{name}</a>\n")
}

fn section(contest: &Contest) -> String {
    let drill = &contest.drill;
    let measures = drill.measures();
    let cells = |cell: &dyn Fn(Measure) -> String| -> String {
        measures.iter().copied().map(cell).collect()
    };
    let heading = cells(&|measure| format!("<th>{}</th>", measure.label()));
    let rows = contest.contenders().map(|contender| {
        let (colour, label) = (plots::colour(contender), contender.label(drill));
        let figures = cells(&|measure| figure(contest, contender, measure));
        format!("<tr><th><i style='background:{colour}'></i>{label}</th>{figures}</tr>\n")
    });
    let rows: String = rows.collect();
    let targets = cells(&|measure| format!("<td>{}</td>", target_text(contest, measure)));
    let images = plots::of(drill, contest.telling_round()).into_iter();
    let images: String = images
        .map(|plot| spillway_sim::plot::svg(&[plot], 1))
        .collect();
    format!(
        "<section id='{name}'><h2>{name}</h2><p>{story}</p><p class='setup'>{setup}</p>\n\
         <div class='figures'><table><thead><tr><td></td>{heading}</tr></thead>\n{rows}\
         <tfoot><tr><th>Target</th>{targets}</tr></tfoot></table></div>\n\
         {caveats}<div class='plots'>{images}</div></section>\n",
        name = drill.name,
        story = escape(drill.story),
        setup = setup(contest),
        caveats = notes("caveat", contest.caveats().into_iter()),
    )
}

/// What was really run, which flags may have made different from the story.
fn setup(contest: &Contest) -> String {
    let scenario = &contest.drill.scenario;
    let service = &scenario.services[0];
    let kind = match System::of(&contest.drill) {
        Some(system) => format!("{}, measured on this machine", system.name()),
        None => format!(
            "{} × {} workers, work of {:.0} ms (σ {})",
            service.replicas,
            service.workers,
            service.work.mean() * 1000.0,
            service.work.sigma,
        ),
    };
    format!(
        "Service: {kind}, {:.0} requests/s. Proxies: {}. Deadline: {} s. The plots are of seed {}.",
        service.capacity(),
        scenario.proxies,
        scenario.loads[0].deadline,
        contest.telling_round()[0].seed,
    )
}

fn figure(contest: &Contest, contender: Contender, measure: Measure) -> String {
    let targets = (contest.targets(measure)).filter(|_| contender == Contender::Spillway);
    let verdicts = targets.filter_map(|target| contest.met(target));
    let (class, sign) = badge(verdicts.reduce(|all, met| all && met));
    let value = worst_and_each(contest, measure, contender);
    format!("<td class='{class}'>{sign}{value}</td>")
}

fn notes(class: &str, notes: impl Iterator<Item = String>) -> String {
    let note = |text: String| format!("<p class='note {class}'>{}</p>\n", escape(&text));
    notes.map(note).collect()
}
