//! All changes of a preview, kept so that any page of them, under any filter, costs a few small reads.
//!
//! Block 0 is the directory. Then come the pages, as deflated JSON Lines, and a bitmap of records for each filter.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::change::RecordChange;
use super::contents::{self, Content, FileId};
use super::journal::Action;
use super::{FileRole, RunId, corrupt, to_json};
use crate::common::{DbError, DbResult, Keyword};
use crate::db::{Connection, Database};

/// A page ends with the record that reaches this size.
const PAGE_BYTES: usize = 64 << 10;
const TRANSACTION_BYTES: usize = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Directory {
    /// The number of each page's first record.
    page_starts: Vec<u32>,
    count: u32,
    /// The block of the bitmap for each action, and for each `table.field`.
    actions: BTreeMap<String, i64>,
    fields: BTreeMap<String, i64>,
}

pub struct ChangeListWriter<'a> {
    database: &'a Database,
    content: Content,
    directory: Directory,
    actions: BTreeMap<String, RoaringBitmap>,
    fields: BTreeMap<String, RoaringBitmap>,
    page: Vec<u8>,
    last_block: i64,
    unwritten: Vec<(i64, Vec<u8>)>,
}

pub struct ChangeList {
    file: FileId,
    directory: Directory,
}

impl<'a> ChangeListWriter<'a> {
    pub fn new(database: &'a Database) -> Self {
        let content =
            Content { role: FileRole::ChangeList, name: "changes".into(), size: 0, file: contents::new_file() };
        let (directory, actions, fields, page, last_block, unwritten) = Default::default();
        Self { database, content, directory, actions, fields, page, last_block, unwritten }
    }

    pub fn count(&self) -> u64 {
        self.directory.count.into()
    }

    pub fn add(&mut self, change: &RecordChange) -> DbResult<()> {
        let number = self.directory.count;
        self.directory.count += 1;
        self.directory.page_starts.extend(self.page.is_empty().then_some(number));
        self.actions.entry(change.action.to_string()).or_default().insert(number);
        for row in &change.rows {
            for field in row.fields.keys() {
                self.fields.entry(format!("{}.{field}", row.table)).or_default().insert(number);
            }
        }
        serde_json::to_writer(&mut self.page, change).map_err(corrupt)?;
        self.page.push(b'\n');
        if self.page.len() >= PAGE_BYTES { self.end_page() } else { Ok(()) }
    }

    /// The list belongs to no run until the result is added to one.
    pub fn finish(mut self) -> DbResult<Content> {
        self.end_page()?;
        let [actions, fields] = [&mut self.actions, &mut self.fields].map(std::mem::take);
        self.directory.actions = self.add_bitmaps(actions)?;
        self.directory.fields = self.add_bitmaps(fields)?;
        self.unwritten.push((0, to_json(&self.directory)?.into()));
        self.flush()?;
        Ok(self.content)
    }

    fn end_page(&mut self) -> DbResult<()> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&std::mem::take(&mut self.page)).map_err(corrupt)?;
        self.add_block(encoder.finish().map_err(corrupt)?).map(drop)
    }

    fn add_bitmaps(&mut self, bitmaps: BTreeMap<String, RoaringBitmap>) -> DbResult<BTreeMap<String, i64>> {
        let add = |(name, mut bitmap): (String, RoaringBitmap)| {
            let mut bytes = Vec::new();
            bitmap.optimize();
            bitmap.serialize_into(&mut bytes).map_err(corrupt)?;
            Ok((name, self.add_block(bytes)?))
        };
        bitmaps.into_iter().map(add).collect()
    }

    fn add_block(&mut self, bytes: Vec<u8>) -> DbResult<i64> {
        self.last_block += 1;
        self.unwritten.push((self.last_block, bytes));
        if self.unwritten.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() >= TRANSACTION_BYTES {
            self.flush()?;
        }
        Ok(self.last_block)
    }

    fn flush(&mut self) -> DbResult<()> {
        let blocks = std::mem::take(&mut self.unwritten);
        self.content.size += blocks.iter().map(|(_, bytes)| bytes.len() as i64).sum::<i64>();
        let file = self.content.file;
        self.database.write(|tx| {
            blocks.iter().try_for_each(|(number, bytes)| contents::add_block(tx.connection, file, *number, bytes))
        })
    }
}

impl ChangeList {
    /// None unless the run is a submitted preview, or held.
    pub fn open(connection: &mut dyn Connection, run: RunId) -> DbResult<Option<Self>> {
        let Some(Content { file, .. }) = contents::with_role(connection, run, FileRole::ChangeList)?.pop() else {
            return Ok(None);
        };
        Ok(Some(Self { file, directory: serde_json::from_slice(&block(connection, file, 0)?).map_err(corrupt)? }))
    }

    /// Each as `table.field`.
    pub fn fields(&self) -> Vec<String> {
        self.directory.fields.keys().cloned().collect()
    }

    /// The numbers of the records that have this action, and change this field.
    pub fn select(
        &self,
        connection: &mut dyn Connection,
        action: Option<Action>,
        field: Option<&str>,
    ) -> DbResult<RoaringBitmap> {
        let Directory { actions, fields, count, .. } = &self.directory;
        let mut numbers = RoaringBitmap::new();
        numbers.insert_range(..*count);
        let filters = [action.map(|action| actions.get(action.as_str())), field.map(|field| fields.get(field))];
        for filter in filters.into_iter().flatten() {
            let Some(&number) = filter else { return Ok(RoaringBitmap::new()) };
            numbers &= RoaringBitmap::deserialize_from(&*block(connection, self.file, number)?).map_err(corrupt)?;
        }
        Ok(numbers)
    }

    /// `numbers` are some of [`Self::select`], in their order.
    pub fn read(&self, connection: &mut dyn Connection, numbers: &[u32]) -> DbResult<Vec<RecordChange>> {
        let starts = &self.directory.page_starts;
        let block_of = |number: u32| starts.partition_point(|&start| start <= number);
        let mut changes = Vec::new();
        for of_page in numbers.chunk_by(|&a, &b| block_of(a) == block_of(b)) {
            let page = block_of(of_page[0]);
            let bytes = block(connection, self.file, page as i64)?;
            let lines = BufReader::new(DeflateDecoder::new(&*bytes)).lines();
            for (_, line) in (starts[page - 1]..).zip(lines).filter(|(number, _)| of_page.contains(number)) {
                changes.push(serde_json::from_str(&line.map_err(corrupt)?).map_err(corrupt)?);
            }
        }
        Ok(changes)
    }
}

fn block(connection: &mut dyn Connection, file: FileId, number: i64) -> DbResult<Vec<u8>> {
    contents::block(connection, file, number)?.ok_or_else(|| DbError::Failed("the changes have been purged".into()))
}
