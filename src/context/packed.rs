//! Validated records as bytes. They take a third of the room so, and no thread frees what another has allocated.
//!
//! Each is a header, a sort key and a body. Routing and sorting look at the first two, and only writing unpacks the body.

use std::io::{self, Read};

use crate::common::{DbError, DbResult};
use crate::db::BoundPipeline;
use crate::descriptor::TableId;
use crate::model::{Mode, Outcome, Problem, Value, digest};
use crate::plan::{Position, Record, Row};

const HEADER_BYTES: usize = 32;

const IS_DELETION: u64 = 1;
const HAS_EARLY_OUTCOME: u64 = 2;
const IS_REFUSED: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum RecordOrder {
    File,
    /// The records of one key keep file order.
    Key,
}

#[derive(Default)]
pub struct PackedRecords {
    bytes: Vec<u8>,
    count: usize,
}

#[derive(Clone, Copy)]
pub struct PackedRecord<'a> {
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Default)]
pub struct Header {
    pub number: u64,
    pub key_hash: u64,
    /// The low bits of [`Record::group_hash`].
    pub group_hash: u32,
    pub table: TableId,
    flags: u64,
    sort_key_bytes: u32,
    body_bytes: u32,
}

/// A record in a file whose body has yet to be read.
#[derive(Default)]
pub struct RecordHead {
    pub header: Header,
    pub sort_key: Vec<u8>,
}

type Body = (u64, u32, u32, Mode, Row, Option<Outcome>, Vec<Problem>);

impl PackedRecords {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    pub fn pack(records: &[Record], pipeline: &BoundPipeline) -> DbResult<Self> {
        let mut bytes = Vec::new();
        for (index, record) in records.iter().enumerate() {
            bytes = append(record, pipeline, bytes)?;
            if index == 0 && bytes.len() < 2048 {
                bytes.reserve(bytes.len() * records.len() * 5 / 4);
            }
        }
        Ok(Self { bytes, count: records.len() })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// What it holds of memory.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn iter(&self) -> impl Iterator<Item = PackedRecord<'_>> + Clone {
        let mut rest = &*self.bytes;
        std::iter::from_fn(move || {
            let Header { sort_key_bytes, body_bytes, .. } = Header::from_bytes(rest.first_chunk()?);
            let bytes = rest.split_off(..HEADER_BYTES + sort_key_bytes as usize + body_bytes as usize)?;
            Some(PackedRecord { bytes })
        })
    }

    pub fn push(&mut self, record: PackedRecord<'_>) {
        self.bytes.extend_from_slice(record.bytes);
        self.count += 1;
    }

    pub fn retain(&mut self, is_kept: impl Fn(Header) -> bool) {
        if self.iter().all(|record| is_kept(record.header())) {
            return;
        }
        let all = std::mem::take(self);
        for record in all.iter().filter(|record| is_kept(record.header())) {
            self.push(record);
        }
    }

    /// Adds the record whose body comes next in the input.
    pub fn read_body(&mut self, head: &RecordHead, input: &mut impl Read) -> io::Result<()> {
        self.bytes.extend(head.header.to_bytes());
        self.bytes.extend_from_slice(&head.sort_key);
        let start = self.bytes.len();
        self.bytes.resize(start + head.header.body_bytes as usize, 0);
        self.count += 1;
        input.read_exact(&mut self.bytes[start..])
    }
}

impl<'a> PackedRecord<'a> {
    #[inline]
    pub fn header(self) -> Header {
        self.bytes.first_chunk().map(Header::from_bytes).unwrap_or_default()
    }

    /// Equal for the records of one row. It is empty for those that write nothing.
    #[inline]
    pub fn sort_key(self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..][..self.header().sort_key_bytes as usize]
    }

    pub fn unpack(self) -> DbResult<Record> {
        let Header { number, key_hash, table, sort_key_bytes, .. } = self.header();
        let body = postcard::from_bytes::<Body>(&self.bytes[HEADER_BYTES + sort_key_bytes as usize..]);
        let (offset, file, line, mode, row, early_outcome, problems) = body.map_err(damaged)?;
        let position = Position { number, offset, file, line };
        Ok(Record { position, table, key_hash, mode, row, early_outcome, problems })
    }
}

impl Header {
    pub fn is_deletion(self) -> bool {
        self.flags & IS_DELETION != 0
    }

    pub fn has_early_outcome(self) -> bool {
        self.flags & HAS_EARLY_OUTCOME != 0
    }

    pub fn is_refused(self) -> bool {
        self.flags & IS_REFUSED != 0
    }

    fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let lengths = u64::from(self.sort_key_bytes) << 32 | u64::from(self.body_bytes);
        let rest = u64::from(self.group_hash) << 32 | (self.table as u64) << 8 | self.flags;
        let mut bytes = [0; HEADER_BYTES];
        bytes.copy_from_slice([self.number, self.key_hash, lengths, rest].map(u64::to_le_bytes).as_flattened());
        bytes
    }

    #[inline]
    fn from_bytes(bytes: &[u8; HEADER_BYTES]) -> Self {
        let word = |position: usize| u64::from_le_bytes(bytes.as_chunks().0[position]);
        let (lengths, rest) = (word(2), word(3));
        Self {
            number: word(0),
            key_hash: word(1),
            group_hash: (rest >> 32) as u32,
            table: (rest as u32 >> 8) as TableId,
            flags: rest & 0xff,
            sort_key_bytes: (lengths >> 32) as u32,
            body_bytes: lengths as u32,
        }
    }
}

impl RecordHead {
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<()> {
        let mut header = [0; HEADER_BYTES];
        input.read_exact(&mut header)?;
        self.header = Header::from_bytes(&header);
        self.sort_key.resize(self.header.sort_key_bytes as usize, 0);
        input.read_exact(&mut self.sort_key)
    }
}

fn append(record: &Record, pipeline: &BoundPipeline, mut bytes: Vec<u8>) -> DbResult<Vec<u8>> {
    let Record { position: Position { number, offset, file, line }, mode, row, early_outcome, problems, .. } = record;
    let start = bytes.len();
    bytes.extend([0; HEADER_BYTES]);
    if early_outcome.is_none() {
        write_sort_key(record, pipeline, &mut bytes);
    }
    let body_start = bytes.len();
    let body = (offset, file, line, mode, row, early_outcome, problems);
    bytes = postcard::serialize_with_flavor(&body, Appender(bytes)).map_err(damaged)?;
    let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
    let header = Header {
        number: *number,
        key_hash: record.key_hash,
        group_hash: record.group_hash(pipeline) as u32,
        table: record.table,
        flags: flag(*mode == Mode::Delete, IS_DELETION)
            | flag(early_outcome.is_some(), HAS_EARLY_OUTCOME)
            | flag(early_outcome.is_some_and(Outcome::is_refused), IS_REFUSED),
        sort_key_bytes: (body_start - start - HEADER_BYTES).try_into().map_err(damaged)?,
        body_bytes: (bytes.len() - body_start).try_into().map_err(damaged)?,
    };
    bytes[start..][..HEADER_BYTES].copy_from_slice(&header.to_bytes());
    Ok(bytes)
}

/// Texts, whole numbers and times sort as an index has them.
fn write_sort_key(record: &Record, pipeline: &BoundPipeline, out: &mut Vec<u8>) {
    out.push(u8::try_from(pipeline.schema.column_maps[record.table].db_table).unwrap_or(u8::MAX));
    for value in pipeline.tables[record.table].key.iter().flat_map(|&field| record.row.key_part(field)) {
        match value {
            Value::Integer(number) => out.extend((number ^ i64::MIN).to_be_bytes()),
            Value::Decimal(_) | Value::Float(_) => out.extend(digest(0, [value]).to_be_bytes()),
            _ => {
                out.extend_from_slice(value.to_text().as_bytes());
                out.push(0);
            }
        }
    }
}

/// The first bytes in which sort keys differ, as a number. Keys have to be compared only where those are equal.
#[derive(Clone, Copy)]
pub struct KeyPrefix {
    shared_bytes: usize,
}

impl KeyPrefix {
    pub fn among<'a>(records: impl Iterator<Item = PackedRecord<'a>>) -> Self {
        let shared = |a: &'a [u8], b: &'a [u8]| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()];
        let keys = records.map(PackedRecord::sort_key).filter(|key| !key.is_empty());
        Self { shared_bytes: keys.reduce(shared).map_or(0, <[u8]>::len) }
    }

    #[inline]
    pub fn of(self, record: PackedRecord<'_>) -> [u64; 2] {
        let rest = record.sort_key().get(self.shared_bytes..).unwrap_or_default();
        let mut bytes = [0; 16];
        let length = bytes.len().min(rest.len());
        bytes[..length].copy_from_slice(&rest[..length]);
        let prefix = u128::from_be_bytes(bytes);
        [(prefix >> 64) as u64, prefix as u64]
    }
}

fn damaged(cause: impl std::fmt::Display) -> DbError {
    DbError::Failed(format!("a record cannot be handed from one stage to the next: {cause}"))
}

/// postcard's own way to go on with a vector copies byte by byte.
struct Appender(Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender {
    type Output = Vec<u8>;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
    }
}
