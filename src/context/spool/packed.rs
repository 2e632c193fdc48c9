//! Validated records as bytes, each behind the key by which a spool sorts it.

use std::io::{self, Read};

use crate::db::BoundPipeline;
use crate::descriptor::{Pipeline, TableId};
use crate::model::{Mode, Outcome, Problem, Value, digest};
use crate::plan::{Position, Record, Row};

/// The lengths of an entry's sort key and of its record.
const HEADER_BYTES: usize = 2 * size_of::<u32>();

#[derive(Clone, Copy, PartialEq)]
pub enum SpoolOrder {
    File,
    /// The records of one key keep file order.
    Key,
}

/// Entries, one after the other: a header, a sort key and a record each.
#[derive(Default)]
pub struct PackedRecords {
    bytes: Vec<u8>,
    count: usize,
}

/// An entry whose record has yet to be read.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryHead {
    sort_key: Vec<u8>,
    record_bytes: usize,
}

pub struct Entry<'a> {
    pub sort_key: &'a [u8],
    /// All of it.
    pub bytes: &'a [u8],
}

impl PackedRecords {
    pub fn pack(records: &[Record], pipeline: &BoundPipeline, order: SpoolOrder) -> io::Result<Self> {
        let mut bytes = Vec::new();
        for (index, record @ Record { position, table, mode, row, early_outcome, problems, .. }) in
            records.iter().enumerate()
        {
            let start = bytes.len();
            bytes.extend([0; HEADER_BYTES]);
            write_sort_key(record, pipeline, order, &mut bytes);
            let key_end = bytes.len();
            let fields = (position, table, mode, row, early_outcome, problems);
            bytes = postcard::serialize_with_flavor(&fields, Appender(bytes)).map_err(io::Error::other)?;
            let header = write_header(key_end - start - HEADER_BYTES, bytes.len() - key_end)?;
            bytes[start..][..HEADER_BYTES].copy_from_slice(&header);
            if index == 0 && bytes.len() < 1024 {
                bytes.reserve(bytes.len() * records.len() * 5 / 4);
            }
        }
        Ok(Self { bytes, count: records.len() })
    }

    pub fn unpack(&self, pipeline: &Pipeline) -> io::Result<Vec<Record>> {
        type Fields = (Position, TableId, Mode, Row, Option<Outcome>, Vec<Problem>);
        let mut records = Vec::with_capacity(self.count);
        for Entry { sort_key, bytes } in self.entries() {
            let fields = postcard::from_bytes::<Fields>(&bytes[HEADER_BYTES + sort_key.len()..]);
            let (position, table, mode, row, early_outcome, problems) = fields.map_err(io::Error::other)?;
            records.push(Record { early_outcome, problems, ..Record::new(position, pipeline, table, mode, row) });
        }
        Ok(records)
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &*self.bytes;
        std::iter::from_fn(move || {
            let (key_bytes, record_bytes) = read_header(rest.first_chunk()?);
            let bytes = rest.split_off(..HEADER_BYTES + key_bytes + record_bytes)?;
            Some(Entry { sort_key: &bytes[HEADER_BYTES..][..key_bytes], bytes })
        })
    }

    /// Adds the record that follows a head, without its sort key.
    pub fn read_entry(&mut self, head: &EntryHead, input: &mut impl Read) -> io::Result<()> {
        self.bytes.extend(write_header(0, head.record_bytes)?);
        let start = self.bytes.len();
        self.bytes.resize(start + head.record_bytes, 0);
        self.count += 1;
        input.read_exact(&mut self.bytes[start..])
    }
}

impl EntryHead {
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<()> {
        let mut header = [0; HEADER_BYTES];
        input.read_exact(&mut header)?;
        let (key_bytes, record_bytes) = read_header(&header);
        self.record_bytes = record_bytes;
        self.sort_key.resize(key_bytes, 0);
        input.read_exact(&mut self.sort_key)
    }
}

/// Records of one row get the same bytes, but for their numbers at the end. Texts and whole numbers sort as an index
/// has them. The records that write nothing come first and in file order, as the ledger keeps their problems.
pub fn write_sort_key(record: &Record, pipeline: &BoundPipeline, order: SpoolOrder, out: &mut Vec<u8>) {
    if order == SpoolOrder::File || record.early_outcome.is_some() {
        out.push(0);
    } else {
        out.push(u8::try_from(pipeline.schema.column_maps[record.table].db_table + 1).unwrap_or(u8::MAX));
        for value in pipeline.tables[record.table].key.iter().flat_map(|&field| record.row.key_part(field)) {
            match value {
                Value::Text(text) => {
                    out.extend_from_slice(text.as_bytes());
                    out.push(0);
                }
                Value::Integer(number) => out.extend((number ^ i64::MIN).to_be_bytes()),
                other => out.extend(digest(0, [other]).to_be_bytes()),
            }
        }
    }
    out.extend(record.position.number.to_be_bytes());
}

fn write_header(key_bytes: usize, record_bytes: usize) -> io::Result<[u8; HEADER_BYTES]> {
    let narrow = |length| u32::try_from(length).map(u64::from).map_err(|_| io::Error::other("a record is too large"));
    Ok((narrow(key_bytes)? << 32 | narrow(record_bytes)?).to_le_bytes())
}

fn read_header(header: &[u8; HEADER_BYTES]) -> (usize, usize) {
    let lengths = u64::from_le_bytes(*header);
    ((lengths >> 32) as usize, lengths as u32 as usize)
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
