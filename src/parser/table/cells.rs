//! Makes a row's cells nodes of a tree.

use std::ops::Range;

use super::headings::Headings;
use super::rejects::is_guarded;
use super::rows::{Row, Rows};
use super::sheet::CellType;
use crate::model::tree::{Content, Name, NodeId, Tree};
use crate::model::{Code, Problem};
use crate::parser::replay_buffer::NOT_UTF_8;

/// The headings, with the names that they have in one tree.
pub struct Cells<'h> {
    headings: &'h Headings,
    names: Vec<Option<Name>>,
}

impl<'h> Cells<'h> {
    pub fn new(headings: &'h Headings, tree: &mut Tree) -> Self {
        let names = headings.columns.iter().map(|column| column.name.as_ref().map(|name| tree.names.intern(name)));
        let names: Vec<Option<Name>> = names.collect();
        let plain = names.iter().zip(&headings.columns).filter(|(_, column)| column.group.is_none());
        tree.set_columns(&plain.filter_map(|(name, _)| *name).collect::<Vec<_>>());
        Self { headings, names }
    }

    /// Adds the current row's cells, and counts for each column those that nothing reads. Fails with what is wrong.
    pub fn add(
        &self,
        rows: &Rows<'_>,
        row: &Row,
        node: NodeId,
        tree: &mut Tree,
        unread: &mut Vec<u64>,
    ) -> Result<(), Box<Problem>> {
        let malformed = |reason: &str| {
            Problem::new(Code::Malformed, reason).value(&String::from_utf8_lossy(rows.raw(row))).line(row.line)
        };
        if row.stray_quote {
            return Err(malformed("a quote opens a cell and does not close it; remove it, or double it inside quotes"));
        }
        let (cells, columns) = (&rows.cells, &self.headings.columns);
        let text = str::from_utf8(cells.as_slice()).map_err(|_| malformed(NOT_UTF_8))?;
        if !rows.is_sheet && !self.headings.fits(cells.len()) {
            let (found, expected) = (cells.len(), columns.len());
            let remedy = if found > expected {
                "put quotes around cells that hold the delimiter"
            } else {
                "add the missing ones"
            };
            return Err(malformed(&format!("the row has {found} cells, but there are {expected} headings; {remedy}")));
        }
        let base = tree.text.len();
        tree.text.push_str(text);
        let add = |position: usize, name: Name, parent: NodeId, tree: &mut Tree| {
            let mut range = cells.range(position).unwrap_or_default();
            let cell = text.get(range.clone()).ok_or_else(|| malformed(NOT_UTF_8))?;
            range.start += usize::from(self.headings.reason.is_some() && !rows.is_sheet && is_guarded(cell));
            let mut add = |part: Range<usize>, content| {
                tree.add(name, Some(parent), content, base + part.start..base + part.end, row.line)
            };
            match (rows.cell_type(position), &columns[position].separator) {
                (CellType::Error, _) => {
                    let reason =
                        format!("the cell under `{}` holds a formula's error; correct it", columns[position].heading);
                    return Err(Problem::new(Code::InvalidValue, reason).value(cell).line(row.line));
                }
                (CellType::Text, None) => _ = add(range, Content::Text),
                (CellType::Text, Some(separator)) => {
                    let mut start = range.start;
                    for part in text[range].split(separator.as_str()) {
                        add(start..start + part.len(), Content::Text);
                        start += part.len() + separator.len();
                    }
                }
                (CellType::Number | CellType::Other, _) => _ = add(range, Content::Typed),
            }
            Ok(())
        };
        for position in 0..columns.len().max(cells.len()) {
            match self.names.get(position).copied().flatten() {
                Some(name) if columns[position].group.is_none() => add(position, name, node, tree)?,
                None if cells.get(position).is_some_and(|cell| !cell.trim_ascii().is_empty()) => {
                    unread.resize(unread.len().max(position + 1), 0);
                    unread[position] += 1;
                }
                _ => {}
            }
        }
        for (number, group) in self.headings.groups.iter().enumerate() {
            // A blank in a later row of a folded record says nothing.
            let mut own = cells.iter().zip(columns).filter(|(_, column)| column.group == Some(number));
            if tree.node(node).parent().is_some_and(|record| record.line() < row.line)
                && own.all(|(cell, _)| cell.trim_ascii().is_empty())
            {
                continue;
            }
            let parent = tree.add_text(&group.name, Some(node), Content::Text, "", row.line);
            for (name, value) in &group.attributes {
                tree.add_text(name, Some(parent), Content::Heading, value, row.line);
            }
            for (position, name) in
                self.names.iter().enumerate().filter(|(position, _)| columns[*position].group == Some(number))
            {
                name.iter().try_for_each(|&name| add(position, name, parent, tree))?;
            }
            tree.close(parent);
        }
        Ok(())
    }
}
