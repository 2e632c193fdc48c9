//! The bytes of a page: a version, then the page in postcard's wire format, and then its named keys if it has any.
//! Checksums are part of the format.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Page;
use crate::model::{Float, Kind, Value, digest};

const VERSION: u8 = 1;

impl Page {
    /// A lookup key that is its record's key is stored as empty, which saves a quarter of a page of new flat records.
    pub fn encode(mut self) -> Result<Vec<u8>, String> {
        for row in self.table_changes.iter_mut().flat_map(|change| &mut change.rows) {
            if row.lookup_key == self.records[row.record_index as usize].key {
                row.lookup_key.clear();
            }
        }
        let bytes = postcard::to_extend(&self, vec![VERSION]).map_err(|error| error.to_string())?;
        let named =
            self.records.iter().enumerate().filter_map(|(index, record)| Some((index, record.named_key.as_ref()?)));
        let named: Vec<_> = named.collect();
        if named.is_empty() { Ok(bytes) } else { postcard::to_extend(&named, bytes).map_err(|error| error.to_string()) }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let Some((&VERSION, bytes)) = bytes.split_first() else {
            return Err("a page of history is of an unknown version".into());
        };
        let (mut page, rest): (Self, _) = postcard::take_from_bytes(bytes).map_err(|error| error.to_string())?;
        if !rest.is_empty() {
            for (index, key) in postcard::from_bytes::<Vec<(usize, _)>>(rest).map_err(|error| error.to_string())? {
                page.records.get_mut(index).ok_or("a key of history has no record")?.named_key = Some(key);
            }
        }
        for change in &mut page.table_changes {
            for row in &mut change.rows {
                let record = page.records.get(row.record_index as usize).ok_or("a row of history has no record")?;
                if row.lookup_key.is_empty() && !change.by.is_empty() {
                    row.lookup_key = record.key.clone();
                }
            }
        }
        Ok(page)
    }
}

/// Equal for rows whose values are equal.
pub fn checksum<'a>(values: impl IntoIterator<Item = &'a Value>) -> u32 {
    digest(0, values) as u32
}

#[derive(Serialize, Deserialize)]
enum Encoded<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Float(f64),
    Blob(&'a [u8]),
    Spelled(Kind, #[serde(borrow)] Cow<'a, str>),
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encoded = match self {
            Self::Null => Encoded::Null,
            Self::Text(text) => Encoded::Text(text),
            Self::Integer(number) => Encoded::Integer(*number),
            Self::Float(number) => Encoded::Float(number.get()),
            Self::Blob(bytes) => Encoded::Blob(bytes),
            Self::Decimal(_) => Encoded::Spelled(Kind::Decimal, self.to_text()),
            Self::Json(_) => Encoded::Spelled(Kind::Json, self.to_text()),
            Self::Boolean(_) => Encoded::Spelled(Kind::Boolean, self.to_text()),
            Self::Date(_) => Encoded::Spelled(Kind::Date, self.to_text()),
            Self::Timestamp(_) => Encoded::Spelled(Kind::Timestamp, self.to_text()),
        };
        encoded.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Encoded::deserialize(deserializer)? {
            Encoded::Null => Self::Null,
            Encoded::Text(text) => text.into(),
            Encoded::Integer(number) => Self::Integer(number),
            Encoded::Float(number) => Self::Float(Float::new(number)),
            Encoded::Blob(bytes) => Self::Blob(bytes.into()),
            Encoded::Spelled(kind, text) => kind.read_stored(&text),
        })
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::super::{Action, CellChange, RecordHeader, Row, RowImage, Table, TableChange};
    use super::*;
    use crate::common::Keyword;
    use crate::model::Key;

    #[test]
    fn a_damaged_page_whose_row_has_no_record_is_refused() {
        let row = Row { record_index: 1, lookup_key: Key::new(), image: RowImage::Whole(Vec::new()) };
        let change = TableChange { rows: vec![row], ..TableChange::new(0, Action::Delete, &[], &[]) };
        let page = Page { table_changes: vec![change], ..Page::default() };
        let bytes = postcard::to_extend(&page, vec![VERSION]).unwrap();
        assert_eq!(Page::decode(&bytes).unwrap_err(), "a row of history has no record");
    }

    /// Users have stored pages like this one, so a change that fails here needs a new version.
    #[test]
    fn the_stored_format_is_stable() {
        let texts = ["a", "-7", "1.50", "0.25", "true", "2025-03-31", "2025-03-31T14:30:00Z"];
        let mut values: Vec<Value> = Kind::ALL.iter().zip(texts).map(|(kind, text)| kind.read_stored(text)).collect();
        values.extend([Value::Null, Value::Blob([0, 255].into())]);
        let cells = vec![CellChange { column: 0, old: Value::Null, new: "b".into() }];
        let sum = RowImage::Checksum { rows: 2, checksum: checksum(&values) };
        let images = [sum, RowImage::Whole(values), RowImage::Changed { key: vec!["k".into()], cells }];
        let header =
            |key| RecordHeader { number: 300, position: Some((1, 2)), table: 0, key, action: None, named_key: None };
        let key: Key = [Value::Integer(1)].into_iter().collect();
        let table_change = |(image, &action)| {
            let row = Row { record_index: u32::from(action == Action::Update), lookup_key: key.clone(), image };
            TableChange { rows: vec![row], ..TableChange::new(0, action, &[1], &[2]) }
        };
        let columns = || Kind::ALL[..texts.len()].iter().map(|&kind| ("c".into(), kind)).collect();
        let page = || Page {
            tables: vec![Table { name: "t".into(), columns: columns() }],
            records: vec![header(Key::new()), header(key.clone())],
            table_changes: images.clone().into_iter().zip(Action::ALL).map(table_change).collect(),
        };
        let bytes = page().encode().unwrap();
        assert_eq!(Page::decode(&bytes).unwrap(), page());
        assert_eq!(xxh3_64(&bytes), 13_120_701_119_022_044_378);
    }
}
