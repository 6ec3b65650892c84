//! Tables that read well in a terminal and paste into Markdown.

use std::fmt;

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
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = |column: usize| {
            let cells = self.rows.iter().map(|row| row[column].chars().count());
            cells.max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.rows[0], &rule].into_iter().chain(&self.rows[1..]) {
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "| {cell:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
