//! Random files over few keys and few values, so that records free and take each other's unique values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proptest::prelude::*;
use proptest::{collection, option, sample};

use super::{Format, Table};
use crate::model::run::{Mode, Settings, Text, own_mode, run_mode, settings, text, xml_element, xml_mode};

#[derive(Clone, Debug)]
pub struct File {
    pub mode: Mode,
    pub records: Vec<Record>,
    pub settings: Settings,
    /// The columns that a CSV file lacks.
    absent_columns: BTreeSet<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub table: Table,
    pub mode: Option<Mode>,
    pub region: Text,
    pub code: Text,
    pub phone: Text,
    pub street: Text,
    pub floor: Text,
    pub bins: Option<BTreeMap<BinKey, Bin>>,
    pub notes: Option<Vec<&'static str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinKey {
    pub aisle: Text,
    pub shelf: Text,
}

#[derive(Clone, Debug)]
pub struct Bin {
    pub mode: Option<Mode>,
    pub barcode: Text,
}

const BIN_KEYS: &[BinKey] = &[
    BinKey { aisle: Some("a"), shelf: Some("top") },
    BinKey { aisle: Some("a"), shelf: None },
    BinKey { aisle: None, shelf: Some("top") },
];
const NOTES: &[&str] = &["open", "shut", "new", ""];
const OPTIONAL_COLUMNS: &[&str] = &["phone", "street", "floor", "notes", "barcode"];
const COLUMNS: [&str; 13] = [
    "record", "kind", "mode", "region", "code", "phone", "street", "floor", "notes", "bin_mode", "aisle", "shelf",
    "barcode",
];

prop_compose! {
    pub fn file(format: Format, length: Range<usize>)(
        mode in run_mode(),
        records in collection::vec(record(), length),
        settings in settings(),
        absent_columns in collection::btree_set(sample::select(OPTIONAL_COLUMNS), 0..3),
    ) -> File {
        let mut file = File { mode, records, settings, absent_columns };
        if format == Format::Csv {
            file.fit_to_columns();
        }
        file
    }
}

prop_compose! {
    fn record()(
        table in sample::select(&[Table::Site, Table::Site, Table::Site, Table::Carrier][..]),
        mode in own_mode(0.6),
        region in text(0.8, &["north", "north", "south", "south", ""]),
        code in text(0.9, &["A", "A", "B", "B", "C", "C", ""]),
        phone in text(0.6, &["p", "q", "r", "s", ""]),
        street in text(0.6, &["high", "low", "mill", ""]),
        floor in text(0.5, &["1", "1", "1", "2", "2", "2", "2", "", "13", "top"]),
        bins in option::weighted(0.6, collection::btree_map(sample::select(BIN_KEYS), bin(), 0..3)),
        notes in option::weighted(0.4, collection::vec(sample::select(NOTES), 0..4)),
    ) -> Record {
        let bins = bins.filter(|_| table == Table::Site);
        let notes = notes.filter(|_| table == Table::Site);
        Record { table, mode, region, code, phone, street, floor, bins, notes }
    }
}

prop_compose! {
    fn bin()(mode in own_mode(0.3), barcode in text(0.8, &["v", "w", "x", "y", "z", ""])) -> Bin {
        Bin { mode, barcode }
    }
}

impl File {
    /// In CSV a value is absent from all records or from none: a column that is there gives at least an empty one.
    fn fit_to_columns(&mut self) {
        let has_column = |name: &str| !self.absent_columns.contains(name);
        let cell = |name: &str, text: Text| has_column(name).then_some(text.unwrap_or(""));
        for record in &mut self.records {
            record.phone = cell("phone", record.phone);
            record.street = cell("street", record.street);
            record.floor = cell("floor", record.floor);
            for bin in record.bins.iter_mut().flat_map(BTreeMap::values_mut) {
                bin.barcode = cell("barcode", bin.barcode);
            }
            if !has_column("notes") {
                record.notes = None;
            } else if record.table == Table::Site && record.notes.is_none() {
                record.notes = Some(Vec::new());
            }
        }
    }

    pub fn xml(&self) -> String {
        format!("<network>\n{}</network>", self.records.iter().map(Record::xml).collect::<String>())
    }

    pub fn csv(&self) -> String {
        let columns: Vec<&str> = COLUMNS.into_iter().filter(|name| !self.absent_columns.contains(name)).collect();
        let mut csv = columns.join(",") + "\n";
        for (number, record) in self.records.iter().enumerate() {
            for mut row in record.csv_rows() {
                row.insert("record", number.to_string());
                let cells: Vec<&str> = columns.iter().map(|name| row.get(name).map_or("", String::as_str)).collect();
                csv += &cells.join(",");
                csv += "\n";
            }
        }
        csv
    }
}

impl Record {
    fn fields(&self) -> [(&'static str, Text); 5] {
        [
            ("region", self.region),
            ("code", self.code),
            ("phone", self.phone),
            ("street", self.street),
            ("floor", self.floor),
        ]
    }

    fn xml(&self) -> String {
        let mut xml = format!("<{}{}>", self.table.name(), xml_mode(self.mode));
        for (name, text) in self.fields() {
            xml += &xml_element(name, text);
        }
        if let Some(bins) = &self.bins {
            xml += "<bins>";
            for (key, bin) in bins {
                xml += &format!("<bin{}>", xml_mode(bin.mode));
                for (name, text) in bin.fields(key) {
                    xml += &xml_element(name, text);
                }
                xml += "</bin>";
            }
            xml += "</bins>";
        }
        if let Some(notes) = &self.notes {
            xml += "<notes>";
            for note in notes {
                xml += &xml_element("note", Some(note));
            }
            xml += "</notes>";
        }
        xml + &format!("</{}>\n", self.table.name())
    }

    /// One row for each bin, and at least one. The first also has the record's own cells.
    fn csv_rows(&self) -> Vec<BTreeMap<&'static str, String>> {
        let mode_cell = |mode: Option<Mode>| mode.map(|mode| mode.to_string()).unwrap_or_default();
        let mut rows = Vec::new();
        for (key, bin) in self.bins.iter().flatten() {
            let mut row = BTreeMap::from([("bin_mode", mode_cell(bin.mode))]);
            for (name, text) in bin.fields(key) {
                row.insert(name, text.unwrap_or("").into());
            }
            rows.push(row);
        }
        if rows.is_empty() {
            rows.push(BTreeMap::new());
        }
        let first = &mut rows[0];
        first.insert("kind", self.table.name().into());
        first.insert("mode", mode_cell(self.mode));
        for (name, text) in self.fields() {
            first.insert(name, text.unwrap_or("").into());
        }
        if let Some(notes) = &self.notes {
            first.insert("notes", notes.join("+"));
        }
        rows
    }
}

impl Bin {
    fn fields(&self, key: &BinKey) -> [(&'static str, Text); 3] {
        [("aisle", key.aisle), ("shelf", key.shelf), ("barcode", self.barcode)]
    }
}
