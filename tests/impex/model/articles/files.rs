//! Random files over few keys, each after some edits by the application.

use std::ops::Range;

use proptest::prelude::*;
use proptest::{collection, sample};

use crate::model::run::{Mode, Settings, Text, own_mode, run_mode, settings, text, xml_element, xml_mode};

#[derive(Clone, Debug)]
pub struct File {
    pub edits: Vec<Edit>,
    pub mode: Mode,
    pub records: Vec<Record>,
    pub settings: Settings,
    /// The command for what it holds.
    pub decision: Option<&'static str>,
}

/// It sets the name and the note of a stored article.
#[derive(Clone, Debug)]
pub struct Edit {
    pub sku: &'static str,
    pub text: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub sku: &'static str,
    pub mode: Option<Mode>,
    pub name: Text,
    pub note: Text,
    pub price: u8,
    /// Width and height.
    pub sizes: [Text; 2],
    pub category: Text,
}

const SKUS: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
const TEXTS: &[&str] = &["x", "y", "z", ""];

prop_compose! {
    pub fn file(length: Range<usize>)(
        edits in collection::vec(edit(), 2..6),
        mode in run_mode(),
        records in collection::vec(record(), length),
        settings in settings(),
        decision in text(0.7, &["approve", "discard"]),
    ) -> File {
        File { edits, mode, records, settings, decision }
    }
}

prop_compose! {
    fn edit()(sku in sample::select(SKUS), text in text(0.7, &["x", "edited"])) -> Edit {
        Edit { sku, text }
    }
}

prop_compose! {
    fn record()(
        sku in sample::select(SKUS),
        mode in own_mode(0.4),
        name in text(0.8, TEXTS),
        note in text(0.6, TEXTS),
        price in sample::select(&[3, 6, 8, 10, 10, 12][..]),
        sizes in [text(0.4, &["1", "2"]), text(0.4, &["1", "2", ""])],
        category in text(0.5, &["A", "A>A", "A>B", "B>A", "C>B", ""]),
    ) -> Record {
        Record { sku, mode, name, note, price, sizes, category }
    }
}

impl File {
    pub fn sql(&self) -> String {
        let statement = |Edit { sku, text }: &Edit| {
            let value = text.map_or("NULL".into(), |text| format!("'{text}'"));
            format!("UPDATE article SET name = {value}, note = {value} WHERE sku = '{sku}';")
        };
        self.edits.iter().map(statement).collect()
    }

    pub fn xml(&self) -> String {
        format!("<articles>\n{}</articles>", self.records.iter().map(Record::xml).collect::<String>())
    }
}

impl Record {
    fn xml(&self) -> String {
        let mut xml = format!("<article sku='{}'{}><price>{}</price>", self.sku, xml_mode(self.mode), self.price);
        xml += &xml_element("name", self.name);
        xml += &xml_element("note", self.note);
        xml += &xml_element("category", self.category);
        for (name, size) in ["w", "h"].into_iter().zip(self.sizes) {
            xml.extend(size.map(|size| format!("<size name='{name}'>{size}</size>")));
        }
        xml + "</article>\n"
    }
}
