//! Text in aligned columns.

use std::io::{self, Write};

pub fn write(out: &mut dyn Write, rows: &[Vec<String>]) -> io::Result<()> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    for row in rows {
        let cells = row.iter().enumerate();
        let padded: String = cells
            .map(|(column, cell)| format!("{cell:0$}  ", width(column)))
            .collect();
        writeln!(out, "{}", padded.trim_end())?;
    }
    Ok(())
}
