//! The files of submitted and held runs, kept in blocks so that any worker can reach them.

use std::io::{self, Cursor, Read, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use diesel::prelude::*;
use jiff::Timestamp;
use serde::Serialize;

use super::tables::{impex_block, impex_chunk, impex_content};
use super::{FileRole, RunId, execute, from_keyword};
use crate::common::{DbError, DbResult, Error, FileContext, Keyword};
use crate::db::{Connection, Database, insert_if_absent, on_backend};

const BLOCK_BYTES: u64 = 1 << 20;
const BLOCKS_PER_TRANSACTION: usize = 16;
const ROWS_PER_BLOCK: i64 = 1 << 24;
const RANDOM_BITS: u32 = 30;
const SECONDS_PER_DAY: i64 = 86_400;

/// The time of its creation in seconds, followed by random bits. A negative one belongs to a page of history.
pub type FileId = i64;

#[derive(Clone, Debug, Serialize)]
pub struct Content {
    pub role: FileRole,
    pub name: String,
    pub size: i64,
    #[serde(skip)]
    pub file: FileId,
}

pub fn new_file() -> FileId {
    (Timestamp::now().as_second() << RANDOM_BITS) | fastrand::i64(..1 << RANDOM_BITS)
}

/// Stores the bytes in short transactions. They belong to no run until the result is added to one.
pub fn store(database: &Database, role: FileRole, name: &str, mut bytes: impl Read) -> Result<Content, Error> {
    let mut content = Content { role, name: name.into(), size: 0, file: new_file() };
    let mut next_number = 0;
    loop {
        let mut blocks = Vec::new();
        while blocks.len() < BLOCKS_PER_TRANSACTION {
            let mut block = Vec::new();
            bytes.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).on_file("read", Path::new(name))?;
            if block.is_empty() {
                break;
            }
            content.size += block.len() as i64;
            blocks.push(block);
        }
        if blocks.is_empty() {
            return Ok(content);
        }
        database.write(|tx| {
            for (number, block) in (next_number..).zip(&blocks) {
                add_block(tx.connection, content.file, number, block)?;
            }
            DbResult::Ok(())
        })?;
        next_number += blocks.len() as i64;
    }
}

/// Reads a content a block at a time.
pub struct Reader<'a> {
    database: &'a Database,
    content: &'a Content,
    next_number: i64,
    fetched: i64,
    block: Cursor<Vec<u8>>,
}

impl<'a> Reader<'a> {
    pub fn new(database: &'a Database, content: &'a Content) -> Self {
        Self { database, content, next_number: 0, fetched: 0, block: Cursor::default() }
    }

    fn next_block(&mut self) -> DbResult<Option<Vec<u8>>> {
        let Content { name, size, file, .. } = self.content;
        if self.fetched >= *size {
            return Ok(None);
        }
        let found = self.database.read(|connection| block(connection, *file, self.next_number))?;
        let bytes = found.ok_or_else(|| DbError::Failed(format!("{name} has been purged")))?;
        self.next_number += 1;
        self.fetched += bytes.len() as i64;
        Ok(Some(bytes))
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.block = Cursor::new(self.next_block().map_err(io::Error::other)?.unwrap_or_default());
        }
        self.block.read(buffer)
    }
}

pub fn copy(database: &Database, content: &Content, out: &mut dyn Write) -> Result<(), Error> {
    let mut reader = Reader::new(database, content);
    while let Some(bytes) = reader.next_block()? {
        out.write_all(&bytes)?;
    }
    Ok(())
}

/// A block that one statement cannot carry takes further rows.
pub fn add_block(connection: &mut dyn Connection, file: FileId, number: i64, bytes: &[u8]) -> DbResult<()> {
    let parts = bytes.chunks(connection.max_statement_bytes().unwrap_or(usize::MAX));
    for (number, part) in std::iter::once(number).chain(further_rows(number)).zip(parts) {
        let row = (impex_block::file.eq(file), impex_block::number.eq(number), impex_block::bytes.eq(part));
        insert_if_absent!(connection, impex_block::table, row)?;
    }
    Ok(())
}

pub fn block(connection: &mut dyn Connection, file: FileId, number: i64) -> DbResult<Option<Vec<u8>>> {
    let query = impex_block::table.find((file, number)).select(impex_block::bytes);
    let mut bytes: Option<Vec<u8>> = on_backend!(connection, |c| query.first(c).optional())?;
    if let Some(bytes) = bytes.as_mut().filter(|_| connection.max_statement_bytes().is_some()) {
        let (first, last) = further_rows(number).into_inner();
        let rows = impex_block::table.filter(impex_block::file.eq(file).and(impex_block::number.between(first, last)));
        let query = rows.select(impex_block::bytes).order(impex_block::number);
        bytes.extend(on_backend!(connection, |c| query.load::<Vec<u8>>(c))?.concat());
    }
    Ok(bytes)
}

/// Their numbers, which are negative.
fn further_rows(number: i64) -> RangeInclusive<i64> {
    -(number + 1) * ROWS_PER_BLOCK..=-number * ROWS_PER_BLOCK - 1
}

/// The inputs first, in their order.
pub fn for_run(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<Content>> {
    type Row = (String, String, i64, FileId);
    let columns = (impex_content::role, impex_content::name, impex_content::size, impex_content::file);
    let query = impex_content::table.filter(impex_content::run_id.eq(run)).order(impex_content::position);
    let rows: Vec<Row> = on_backend!(connection, |c| query.select(columns).load(c))?;
    let read = |(role, name, size, file): Row| Ok(Content { role: from_keyword(&role)?, name, size, file });
    rows.into_iter().map(read).collect()
}

pub fn with_role(connection: &mut dyn Connection, run: RunId, role: FileRole) -> DbResult<Vec<Content>> {
    let mut contents = for_run(connection, run)?;
    contents.retain(|content| content.role == role);
    Ok(contents)
}

/// Replaces the run's contents.
pub fn set(connection: &mut dyn Connection, run: RunId, contents: &[Content]) -> DbResult<()> {
    let mut dropped: Vec<FileId> = for_run(connection, run)?.iter().map(|content| content.file).collect();
    dropped.retain(|&file| contents.iter().all(|kept| kept.file != file));
    execute!(connection, diesel::delete(impex_content::table.filter(impex_content::run_id.eq(run))))?;
    for (position, Content { role, name, size, file }) in (0_i64..).zip(contents) {
        let row = (
            impex_content::run_id.eq(run),
            impex_content::position.eq(position),
            impex_content::role.eq(role.as_str()),
            impex_content::name.eq(name),
            impex_content::size.eq(size),
            impex_content::file.eq(file),
        );
        execute!(connection, diesel::insert_into(impex_content::table).values(row))?;
    }
    drop_unused(connection, &dropped)
}

/// Spares those that some run has: a preview and its import share their input.
pub fn drop_unused(connection: &mut dyn Connection, files: &[FileId]) -> DbResult<()> {
    if !files.is_empty() {
        let unused = impex_block::file.ne_all(impex_content::table.select(impex_content::file));
        execute!(connection, diesel::delete(impex_block::table.filter(impex_block::file.eq_any(files).and(unused))))?;
    }
    Ok(())
}

/// Drops the files that belong to no run after a day: the process that stored them has died.
pub fn drop_orphans(connection: &mut dyn Connection) -> DbResult<()> {
    let orphans = impex_block::table
        .filter(impex_block::file.between(0, new_file() - (SECONDS_PER_DAY << RANDOM_BITS)))
        .filter(impex_block::file.ne_all(impex_content::table.select(impex_content::file)))
        .filter(impex_block::file.ne_all(impex_chunk::table.select(impex_chunk::file)));
    execute!(connection, diesel::delete(orphans))
}
