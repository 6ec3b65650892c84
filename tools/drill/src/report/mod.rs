//! The results of drills, as Markdown and as one HTML page with plots.

mod html;
mod plots;

use std::path::{Path, PathBuf};
use std::{fs, io};

use spillway_sim::drills::{Group, Measure};

use crate::contest::Contest;
use crate::run::{Contender, Run};
use crate::servers::group_of;
use crate::table::Table;

/// Writes the page, and each drill's two main plots as an image. Returns the page's path.
pub fn save(contests: &[Contest], folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    for contest in contests {
        let plots = plots::of(&contest.drill, contest.telling_round());
        let image = spillway_sim::plot::svg(&plots[..2], 2);
        fs::write(folder.join(format!("{}.svg", contest.drill.name)), image)?;
    }
    let page = folder.join("report.html");
    fs::write(&page, html::page(contests))?;
    Ok(page)
}

pub fn markdown(contests: &[Contest]) -> String {
    let mut parts = Vec::new();
    for alike in by_table(contests) {
        let (drill, group) = (&alike[0].drill, group_of(&alike[0].drill));
        parts.push(if drill.group == Group::Harm {
            format!("{group}\n\n{}", harm(&alike))
        } else if drill.baseline.is_some() {
            format!("{}\n\n{}", drill.name, detail(alike[0]))
        } else {
            let labels = Vec::from_iter(drill.measures().iter().map(|it| it.label()));
            format!("{group}: {}\n\n{}", labels.join(" / "), overview(&alike))
        });
    }
    let misses: Vec<_> = contests.iter().flat_map(Contest::misses).collect();
    parts.push(bullets("Missed targets", &misses));
    let caveats: Vec<_> = contests.iter().flat_map(Contest::caveats).collect();
    parts.push(bullets("Disturbed runs", &caveats));
    parts.join("\n")
}

/// Drills share a table if they have the same group and measures, and no baseline.
fn by_table(contests: &[Contest]) -> Vec<Vec<&Contest>> {
    let key = |Contest { drill, .. }: &Contest| {
        let own = drill.baseline.as_ref().map(|_| drill.name);
        let measures = (drill.group != Group::Harm).then(|| drill.measures());
        (group_of(drill), own, measures)
    };
    let mut tables: Vec<Vec<&Contest>> = Vec::new();
    for contest in contests {
        match tables.iter_mut().find(|it| key(it[0]) == key(contest)) {
            Some(table) => table.push(contest),
            None => tables.push(vec![contest]),
        }
    }
    tables
}

/// A row for each target of each drill.
fn harm(contests: &[&Contest]) -> Table {
    let mut table = Table::new(["Drill", "No filter serves", "Figure", "Spillway", "Target"]);
    for contest in contests {
        for target in &contest.drill.targets {
            table.push([
                contest.drill.name.to_owned(),
                contest.show_worst(Measure::Protected, Contender::None),
                target.measure.label().to_owned(),
                worst_and_each(contest, target.measure, Contender::Spillway),
                target.to_string(),
            ]);
        }
    }
    table
}

/// A row for each drill, and with several seeds one for each. All have the same contenders and measures.
fn overview(contests: &[&Contest]) -> Table {
    let labels = contests[0]
        .contenders()
        .map(|it| it.label(&contests[0].drill));
    let mut table = Table::new(["Drill"].into_iter().chain(labels).chain(["Target"]));
    let cell = |show: &dyn Fn(Measure) -> String| {
        Vec::from_iter(contests[0].drill.measures().into_iter().map(show)).join(" / ")
    };
    for contest in contests {
        let has_several = contest.rounds().count() > 1;
        let name = contest.drill.name.to_owned() + if has_several { ", worst" } else { "" };
        let worst = |contender| cell(&|measure| contest.show_worst(measure, contender));
        let targets = cell(&|measure| target_text(contest, measure));
        table.push(
            [name]
                .into_iter()
                .chain(contest.contenders().map(worst))
                .chain([targets]),
        );
        for round in contest.rounds().filter(|_| has_several) {
            let figures = |run: &Run| cell(&|measure| contest.show(measure, run));
            let name = format!("  seed {}", round[0].seed);
            table.push(
                [name]
                    .into_iter()
                    .chain(round.iter().map(figures))
                    .chain([String::new()]),
            );
        }
    }
    table
}

/// A row for each measure of one drill.
fn detail(contest: &Contest) -> Table {
    let labels = contest.contenders().map(|it| it.label(&contest.drill));
    let mut table = Table::new([""].into_iter().chain(labels).chain(["Target"]));
    for measure in contest.drill.measures() {
        let mut row = vec![measure.label().to_owned()];
        row.extend(
            contest
                .contenders()
                .map(|it| worst_and_each(contest, measure, it)),
        );
        row.push(target_text(contest, measure));
        table.push(row);
    }
    table
}

/// With several seeds, the figure of each follows in brackets.
fn worst_and_each(contest: &Contest, measure: Measure, contender: Contender) -> String {
    let worst = contest.show_worst(measure, contender);
    let each = Vec::from_iter(
        contest
            .runs_of(contender)
            .map(|run| contest.show(measure, run)),
    );
    match each.len() {
        ..=1 => worst,
        _ => format!("{worst} ({})", each.join(", ")),
    }
}

fn target_text(contest: &Contest, measure: Measure) -> String {
    match Vec::from_iter(contest.targets(measure).map(ToString::to_string)).as_slice() {
        [] => "–".into(),
        targets => contest.naming_reference(&targets.join(", ")),
    }
}

fn bullets(title: &str, items: &[String]) -> String {
    match items {
        [] => format!("{title}: none.\n"),
        _ => format!("{title}:\n\n- {}\n", items.join("\n- ")),
    }
}
