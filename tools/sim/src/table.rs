//! Text in aligned columns, for every tool: plain, or as Markdown that also reads well in a terminal.

use std::{fmt, io};

/// Plain columns. Rows can differ in length.
pub fn write(out: &mut dyn io::Write, rows: &[Vec<String>]) -> io::Result<()> {
    aligned(rows).try_for_each(|cells| writeln!(out, "{}", cells.join("  ").trim_end()))
}

/// Displays as Markdown.
#[derive(Clone, Debug)]
pub struct Table {
    /// The first is the heading.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<Cell: ToString>(heading: impl IntoIterator<Item = Cell>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.push(heading);
        table
    }

    pub fn push<Cell: ToString>(&mut self, row: impl IntoIterator<Item = Cell>) {
        let cells = row.into_iter().map(|cell| cell.to_string());
        self.rows.push(cells.collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut rows: Vec<_> = aligned(&self.rows).collect();
        let rule = rows[0].iter().map(|cell| "-".repeat(cell.chars().count()));
        rows.insert(1, rule.collect());
        rows.iter()
            .try_for_each(|cells| writeln!(out, "| {} |", cells.join(" | ")))
    }
}

/// Pads each cell to the width of its column.
fn aligned(rows: &[Vec<String>]) -> impl Iterator<Item = Vec<String>> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    // A format's own width stops at 65,535, and a cell can hold a user's text.
    let pad =
        |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.chars().count());
    rows.iter()
        .map(move |row| row.iter().zip(&widths).map(pad).collect())
}
