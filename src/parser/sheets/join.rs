//! Ties the rows of a workbook's sheets together by their keys, in whatever order they stand.
//!
//! It holds 24 bytes for each row. Excel's limit on a sheet bounds that.

use std::ops::Range;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::file::{SheetFile, SheetRow};
use crate::common::{SourceError, count_of};
use crate::descriptor::{Sheet, SheetCell, SheetColumn, TableId};
use crate::model::notice::{Notice, list_names};
use crate::parser::Source;
use crate::parser::workbook::SheetRange;

/// A sheet that the file has.
pub struct FoundSheet<'a> {
    pub layout: Sheet,
    pub headings: SheetRow,
    /// For each column of the layout, where the file has it.
    pub positions: Vec<Option<usize>>,
    pub file: SheetFile<'a>,
}

/// Where a row of a table stands. If the table's own sheet is gone, a row of a sheet below it gives its key.
#[derive(Clone, Copy)]
pub struct RowEntry {
    parent_hash: u64,
    pub offset: u64,
    position: u32,
    /// An index into [`Join::sheets`].
    pub sheet: u16,
    is_used: bool,
}

pub struct Join<'a> {
    source: Source<'a>,
    pub sheets: Vec<FoundSheet<'a>>,
    /// For each table, by parent. None where the file says nothing about the table.
    rows: Vec<Option<Vec<RowEntry>>>,
    pub notices: Vec<Notice>,
}

impl<'a> Join<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let rows = vec![None; source.pipeline.tables.len()];
        let mut join = Self { source, sheets: Vec::new(), rows, notices: Vec::new() };
        let mut unknown: Vec<&SheetRange> = source.input.sheets.iter().collect();
        let layouts = source.pipeline.sheets();
        let expected = layouts.first().map(|layout| layout.name.clone()).unwrap_or_default();
        for layout in layouts {
            let is_named = |sheet: &&SheetRange| sheet.name.trim().to_lowercase() == layout.name.to_lowercase();
            if let Some(index) = unknown.iter().position(is_named) {
                join.sheets.extend(FoundSheet::open(source, layout, unknown.remove(index))?);
            }
        }
        let unknown: Vec<&str> = unknown.iter().map(|sheet| sheet.name.as_str()).collect();
        if join.sheets.is_empty() {
            let found = format!("it has {}, and no sheet such as `{expected}`", list_names(&unknown));
            let pipeline = &source.pipeline.name;
            return Err(source.error(None, format!("this is no export of `{pipeline}`: {found}; choose its pipeline")));
        }
        if !unknown.is_empty() {
            let text = format!("no table is named as the sheet {}, so it is not read", list_names(&unknown));
            join.notices.push(Notice::new(&source.input.name, text).blocking_prune(true));
        }
        join.leave_out_incomplete_lists();
        join.index()?;
        Ok(join)
    }

    /// A list without a key is replaced as a whole, so what the file lacks of it would be cleared.
    fn leave_out_incomplete_lists(&mut self) {
        let Source { pipeline, input, .. } = self.source;
        let is_whole = |table| self.sheet_of(table).is_some_and(|sheet| sheet.positions.iter().all(Option::is_some));
        let lacking = pipeline.sheets().into_iter().map(|layout| layout.table).filter(|&table| !is_whole(table));
        let above = lacking.flat_map(|table| pipeline.lineage(table));
        let left_out: HashSet<TableId> = above.filter(|&table| pipeline.tables[table].key.is_empty()).collect();
        let is_left_out =
            |sheet: &mut FoundSheet<'_>| pipeline.lineage(sheet.layout.table).any(|id| left_out.contains(&id));
        let names: Vec<String> = self.sheets.extract_if(.., is_left_out).map(|sheet| sheet.layout.name).collect();
        if !names.is_empty() {
            let cause = "a list without a key needs all its columns and sheets, so its rows stay as they are stored";
            let text = format!("the sheet {} is not read: {cause}; put those back to change it", list_names(&names));
            self.notices.push(Notice::new(&input.name, text));
        }
    }

    fn sheet_of(&self, table: TableId) -> Option<&FoundSheet<'a>> {
        self.sheets.iter().find(|sheet| sheet.layout.table == table)
    }

    fn index(&mut self) -> Result<(), SourceError> {
        let pipeline = self.source.pipeline;
        let mut stand_ins = HashSet::default();
        for number in 0..self.sheets.len() {
            let own = self.sheets[number].layout.table;
            let tables: Vec<TableId> =
                pipeline.lineage(own).filter(|&id| id == own || self.sheet_of(id).is_none()).collect();
            let sheet = &mut self.sheets[number];
            self.rows[own].get_or_insert_default();
            let mut offset = sheet.headings.end;
            while let Some(row) = sheet.file.row_at(offset)? {
                offset = row.end;
                for &table in tables.iter().filter(|_| !row.is_blank()) {
                    if table == own || stand_ins.insert((table, sheet.hash(&row, Some(table)))) {
                        let parent_hash = sheet.hash(&row, pipeline.tables[table].parent);
                        let position = sheet.position(&row, table);
                        let entry = RowEntry {
                            parent_hash,
                            offset: row.offset,
                            position,
                            sheet: number as u16,
                            is_used: false,
                        };
                        self.rows[table].get_or_insert_default().push(entry);
                    }
                }
            }
        }
        for rows in self.rows.iter_mut().flatten() {
            rows.sort_by_key(|entry| (entry.parent_hash, entry.position));
        }
        Ok(())
    }

    /// The indexes of a table's rows below the one with this hash, which is 0 above the records.
    pub fn rows_below(&self, table: TableId, parent_hash: u64) -> Range<usize> {
        let rows = self.rows[table].as_deref().unwrap_or_default();
        rows.partition_point(|row| row.parent_hash < parent_hash)
            ..rows.partition_point(|row| row.parent_hash <= parent_hash)
    }

    /// Whether the file has all of a table's rows, so that a record without any there has none.
    pub fn gives(&self, table: TableId) -> bool {
        self.sheet_of(table).is_some()
    }

    /// `index` is one of [`Self::rows_below`].
    pub fn read(&mut self, table: TableId, index: usize) -> Result<(usize, SheetRow), SourceError> {
        let entry = &mut self.rows[table].get_or_insert_default()[index];
        entry.is_used = true;
        let sheet = usize::from(entry.sheet);
        Ok((sheet, self.sheets[sheet].file.row_at(entry.offset)?.unwrap_or_default()))
    }

    /// About the rows that no record has led to.
    pub fn orphans(&mut self) -> Vec<Notice> {
        let Source { pipeline, input, .. } = self.source;
        let mut notices = Vec::new();
        for FoundSheet { layout, file, .. } in &mut self.sheets {
            let Some(parent) = pipeline.tables[layout.table].parent else { continue };
            let unused = || self.rows[layout.table].iter().flatten().filter(|entry| !entry.is_used);
            let Some(first) = unused().map(|entry| entry.offset).min() else { continue };
            let number = file.row_at(first).ok().flatten().unwrap_or_default().number();
            let rows = format!("{} of the sheet `{}`", count_of(unused().count() as u64, "row"), layout.name);
            let cause = format!("no row of `{}` has the key, as in row {number}", pipeline.tables[parent].name);
            notices.push(Notice::new(
                &input.name,
                format!("{rows} cannot be read, since {cause}; add that row, or correct the key"),
            ));
        }
        notices
    }
}

impl<'a> FoundSheet<'a> {
    /// None if it is empty.
    fn open(source: Source<'a>, layout: Sheet, range: &SheetRange) -> Result<Option<Self>, SourceError> {
        let mut file = SheetFile::open(source, range.bytes.end)?;
        let Some(headings) = file.row_at(range.bytes.start)? else { return Ok(None) };
        let find = |heading: &str| (0..headings.width()).find(|&at| headings.text(at).trim() == heading);
        let positions: Vec<_> = layout.columns.iter().map(|column| find(&column.heading)).collect();
        if let Some((column, _)) =
            layout.columns.iter().zip(&positions).find(|(column, at)| column.is_key && at.is_none())
        {
            let cause = format!("the sheet `{}` lacks `{}`, which tells its rows apart", layout.name, column.heading);
            return Err(
                source.error(headings.number(), format!("{cause}; put it back, with the headings in the first row"))
            );
        }
        Ok(Some(Self { layout, headings, positions, file }))
    }

    /// The layout's columns that the file has, with their positions there.
    pub fn columns(&self) -> impl Iterator<Item = (&SheetColumn, usize)> {
        self.layout.columns.iter().zip(&self.positions).filter_map(|(column, position)| Some((column, (*position)?)))
    }

    /// Of the keys that a row has for a table and for those above it, which come earlier in the descriptor.
    pub fn hash(&self, row: &SheetRow, table: Option<TableId>) -> u64 {
        let key = self.columns().filter(|(column, _)| column.is_key && Some(column.owner) <= table);
        key.fold(0, |sum, (_, position)| xxh3_64_with_seed(row.text(position).trim().as_bytes(), sum))
    }

    /// A row without a number comes last.
    fn position(&self, row: &SheetRow, table: TableId) -> u32 {
        let numbered =
            self.columns().find(|(column, _)| column.owner == table && matches!(column.cell, SheetCell::Position));
        numbered.and_then(|(_, position)| row.text(position).trim().parse().ok()).unwrap_or(u32::MAX)
    }
}
