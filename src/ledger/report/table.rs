//! Tables for the terminal.

use crate::common::printable;

/// Lines up rows in columns, numbers to the right. The first row has the headings.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut lines = vec![String::new(); rows.len()];
    for index in 0..rows.iter().map(Vec::len).max().unwrap_or(0) {
        let column = || rows.iter().filter_map(|row| row.get(index));
        let width = column().map(|cell| cell.chars().count()).max().unwrap_or(0);
        let is_numeric = column().skip(1).all(|cell| cell.parse::<f64>().is_ok());
        for (line, row) in lines.iter_mut().zip(&rows) {
            let Some(cell) = row.get(index) else { continue };
            *line += &if is_numeric { format!("{cell:>width$}  ") } else { format!("{cell:<width$}  ") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
