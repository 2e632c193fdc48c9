//! Makes a row's cells nodes of a tree.

use std::ops::Range;

use memchr::memmem;

use super::cell_type::{CellType, FORMULA_ERROR, UNCALCULATED};
use super::dialect::Quoting;
use super::formula::{is_guarded, quoted_text};
use super::headings::Headings;
use super::json_cell::add_json;
use super::parts::CellSplitter;
use super::rows::{Row, Rows};
use crate::model::tree::{Content, Name, NodeId, Tree};
use crate::model::unread::Unread;
use crate::model::{Code, Problem};
use crate::parser::replay_buffer::NOT_UTF_8;

/// How a cell such as `="00742"` can start.
const FORMULA_STARTS: [char; 3] = ['=', '\'', ' '];

pub struct Cells {
    pub headings: Headings,
    /// Those of `source.null`, which may name a formula's error.
    null: Vec<String>,
    /// For each column, its name in the current batch's tree.
    names: Vec<Option<Name>>,
    /// For each column, the cells that nothing reads.
    unread: Vec<u64>,
    unread_pairs: Unread,
}

impl Cells {
    pub fn new(headings: Headings, null: Vec<String>) -> Self {
        Self { headings, null, names: Vec::new(), unread: Vec::new(), unread_pairs: Unread::default() }
    }

    pub fn start_batch(&mut self, tree: &mut Tree) {
        self.names.clear();
        let mut ungrouped = Vec::new();
        // Behind a cell that has nodes within it, no cell's place is sure.
        let mut is_flat = true;
        for column in &self.headings.columns {
            is_flat &= !column.holds_json
                && column.split.as_ref().is_none_or(|it| it.pairs.is_none() && it.separators.len() == 1);
            let name = column.name.as_ref().map(|name| tree.names.intern(name));
            self.names.push(name);
            if let (Some(name), None, true) = (name, column.group, is_flat) {
                ungrouped.push(name);
            }
        }
        tree.set_columns(&ungrouped);
    }

    pub fn unread(&self) -> Unread {
        let mut unread = self.unread_pairs.clone();
        for (position, &count) in self.unread.iter().enumerate() {
            match self.headings.columns.get(position) {
                _ if count == 0 || Some(position) == self.headings.reserved_column => {}
                Some(column) if !column.heading.is_empty() => unread.add(&column.heading, count),
                _ => unread.add(&format!("(column {})", position + 1), count),
            }
        }
        unread
    }

    /// Adds the current row's cells below a node. Fails with what is wrong with the row.
    pub fn add(&mut self, rows: &Rows<'_>, row: &Row, node: NodeId, tree: &mut Tree) -> Result<(), Box<Problem>> {
        let text = check_row(rows, row, &self.headings)?;
        let cells = &rows.cells;
        let columns = &self.headings.columns;
        let base = tree.text.len();
        tree.text.push_str(text);
        // Other programs guard negative numbers too.
        let guards_signs = rows.source.pipeline.source.is_guarded;
        let has_guard =
            |cell: &str| is_guarded(cell) || (guards_signs && (cell.starts_with("'-") || cell.starts_with("'+")));
        let mut add_cell = |position: usize, name: Name, parent: NodeId, tree: &mut Tree| {
            let origin = if rows.is_sheet { rows.merge_origin(position) } else { position };
            let mut range = cells.range(origin).unwrap_or_default();
            let cell = text.get(range.clone()).ok_or_else(|| malformed(rows, row, NOT_UTF_8))?;
            range.start += usize::from(self.headings.is_guarded && !rows.is_sheet && has_guard(cell));
            let mut content = Content::Text;
            if cell.starts_with(FORMULA_STARTS)
                && let Some(inner) =
                    quoted_text(&text[range.clone()]).filter(|_| !rows.is_sheet && !self.headings.is_of_export)
            {
                range = range.start + inner.start..range.start + inner.end;
                content = Content::Formula;
            }
            let mut add = |part: Range<usize>, content| {
                tree.add(name, Some(parent), content, base + part.start..base + part.end, row.line);
            };
            let invalid = |what: &str| {
                let reason = format!("the cell under `{}` holds {what}", columns[position].heading);
                Err(Problem::new(Code::InvalidValue, reason).value(cell).line(row.line))
            };
            match (rows.cell_type(origin), &columns[position].split) {
                (CellType::Error, _) if self.null.iter().any(|marker| marker == cell) => add(0..0, Content::Text),
                (CellType::Error, _) => return invalid(FORMULA_ERROR),
                (CellType::Uncalculated, _) => return invalid(UNCALCULATED),
                (CellType::Text, None) if columns[position].holds_json && !range.is_empty() => {
                    let name = columns[position].name.as_deref().unwrap_or_default();
                    if add_json(rows.source.pipeline, name, &text[range], parent, row.line, tree).is_none() {
                        return invalid("no JSON; write it as the export has it");
                    }
                }
                (CellType::Text | CellType::Merged, None) => add(range, content),
                (CellType::Text | CellType::Merged, Some(split)) => {
                    let pair_names = self.headings.pair_names.as_ref();
                    let unread_pairs = &mut self.unread_pairs;
                    CellSplitter { split, text, base, line: row.line, pair_names, unread_pairs, tree }
                        .add_cell(name, parent, range)?;
                }
                (CellType::Number | CellType::Other, _) => add(range, Content::Typed),
                (CellType::Padded, _) => add(range, Content::Padded),
            }
            Ok(())
        };
        let is_as_written = !rows.is_sheet && !self.headings.is_guarded;
        let plain_range = |position: usize| {
            let column = &columns[position];
            let range =
                cells.range(position).filter(|_| is_as_written && column.split.is_none() && !column.holds_json)?;
            let is_plain = !text.get(range.clone())?.starts_with(FORMULA_STARTS) && column.group.is_none();
            is_plain.then_some(base + range.start..base + range.end)
        };
        for position in 0..columns.len().max(cells.len()) {
            let name = self.names.get(position).copied().flatten();
            if let Some(name) = name
                && let Some(range) = plain_range(position)
            {
                tree.add(name, Some(node), Content::Text, range, row.line);
                continue;
            }
            match name {
                Some(name) if self.headings.columns[position].group.is_none() => add_cell(position, name, node, tree)?,
                None if cells.get(position).is_some_and(|cell| !cell.trim_ascii().is_empty()) => {
                    self.unread.resize(self.unread.len().max(position + 1), 0);
                    self.unread[position] += 1;
                }
                _ => {}
            }
        }
        for group in &self.headings.groups {
            let positions = || group.positions.iter().copied();
            // A blank in a later row of a folded record says nothing.
            let is_later_row = tree.node(node).parent().is_some_and(|record| record.line() < row.line);
            if is_later_row && positions().all(|at| cells.get(at).unwrap_or_default().trim_ascii().is_empty()) {
                continue;
            }
            let parent = tree.add_text(&group.name, Some(node), Content::Text, "", row.line);
            for (name, value) in &group.attributes {
                tree.add_text(name, Some(parent), Content::Heading, value, row.line);
            }
            for (position, name) in positions().filter_map(|position| Some((position, self.names[position]?))) {
                add_cell(position, name, parent, tree)?;
            }
            tree.close(parent);
        }
        Ok(())
    }
}

/// The text of all the current row's cells, if they line up with the headings.
#[inline]
fn check_row<'r>(rows: &'r Rows<'_>, row: &Row, headings: &Headings) -> Result<&'r str, Box<Problem>> {
    if let Quoting::Stray(_) = row.quoting {
        let reason = match rows.dialect.escape.is_none() && memmem::find(rows.raw(row), b"\\\"").is_some() {
            true => "a backslash stands before a quote; if it escapes that, pass --source 'escape=\\'",
            false => "a quote opens a cell and does not close it; remove it, or double it inside quotes",
        };
        return Err(malformed(rows, row, reason));
    }
    let text = str::from_utf8(rows.cells.as_slice()).map_err(|_| malformed(rows, row, NOT_UTF_8))?;
    let (cells, columns) = (rows.cells.len(), headings.columns.len());
    if !rows.is_sheet && !headings.line_up_with(cells) {
        let remedy =
            if cells > columns { "put quotes around cells that hold the delimiter" } else { "add the missing ones" };
        return Err(malformed(
            rows,
            row,
            &format!("the row has {cells} cells, but there are {columns} headings; {remedy}"),
        ));
    }
    Ok(text)
}

fn malformed(rows: &Rows<'_>, row: &Row, reason: &str) -> Box<Problem> {
    Problem::new(Code::Malformed, reason).value(&String::from_utf8_lossy(rows.raw(row))).line(row.line)
}
