//! The results of drills, as Markdown and as one HTML page with plots.

mod html;
mod plots;

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::run::Contender;
use crate::score::{Contest, Measure};
use crate::table::Table;

/// Writes the page, and each drill's two main plots as an image. Returns the page's path.
pub fn save(contests: &[Contest], folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    for contest in contests {
        let image = spillway_plot::svg(&plots::of(contest)[..2], 2);
        fs::write(folder.join(format!("{}.svg", contest.drill.name)), image)?;
    }
    let page = folder.join("report.html");
    fs::write(&page, html::page(contests))?;
    Ok(page)
}

pub fn markdown(contests: &[Contest]) -> String {
    let (of_features, against_rivals): (Vec<_>, Vec<_>) =
        contests.iter().partition(|it| it.drill.baseline.is_some());
    let mut parts = Vec::new();
    if !against_rivals.is_empty() {
        let table = overview(&against_rivals);
        parts.push(format!(
            "Goodput / protected served / protected p99\n\n{table}"
        ));
    }
    for contest in of_features {
        parts.push(format!("{}\n\n{}", contest.drill.name, detail(contest)));
    }
    let misses: Vec<_> = contests.iter().flat_map(Contest::misses).collect();
    parts.push(bullets("Missed targets", &misses));
    let caveats: Vec<_> = contests.iter().flat_map(Contest::caveats).collect();
    parts.push(bullets("Disturbed runs", &caveats));
    parts.join("\n")
}

/// A row for each drill. All have the same contenders.
fn overview(contests: &[&Contest]) -> Table {
    let first = contests[0];
    let labels = first
        .runs
        .iter()
        .map(|run| run.contender.label(&first.drill));
    let mut table = Table::new(["Drill"].into_iter().chain(labels).chain(["Target"]));
    for contest in contests {
        let mut row = vec![contest.drill.name.to_owned()];
        for run in &contest.runs {
            row.push(Measure::USUAL.map(|it| contest.show(it, run)).join(" / "));
        }
        let targets = Measure::USUAL.map(|measure| target_text(contest, measure));
        row.push(targets.join(" / "));
        table.push(row);
    }
    table
}

/// A row for each measure of one drill.
fn detail(contest: &Contest) -> Table {
    let label = |contender: Contender| contender.label(&contest.drill);
    let labels = contest.runs.iter().map(|run| label(run.contender));
    let mut table = Table::new([""].into_iter().chain(labels).chain(["Target"]));
    for measure in contest.drill.measures() {
        let mut row = vec![measure.label().to_owned()];
        row.extend(contest.runs.iter().map(|run| contest.show(measure, run)));
        row.push(target_text(contest, measure));
        table.push(row);
    }
    table
}

fn target_text(contest: &Contest, measure: Measure) -> String {
    let target = contest.drill.target(measure);
    target.map_or("–".into(), ToString::to_string)
}

fn bullets(title: &str, items: &[String]) -> String {
    match items {
        [] => format!("{title}: none.\n"),
        _ => format!("{title}:\n\n- {}\n", items.join("\n- ")),
    }
}
