//! Two top-level tables whose records alternate at random, in XML or CSV.
//!
//! Sites and carriers have the same composite key, of which either part may be null. A site has an id, a list of bins
//! whose key may be partly null too, and a list of notes without a key. A carrier has no id and no lists.

mod files;
mod pairs;
mod simple;

use std::ops::Range;

use proptest::collection;
use proptest::prelude::*;

use super::{Run, Scenario};
use crate::support::Sandbox;
use simple::Model;

#[derive(Clone, Copy, Debug)]
pub struct Sites {
    pub format: Format,
    pub constraints: Constraints,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Xml,
    Csv,
}

/// The unique constraints beside the keys. In every case the table `carrier` refuses a floor of 13.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constraints {
    KeysOnly,
    Column,
    /// One of its two columns has a default, so a record can take a value that it does not name.
    Pair,
    ChildColumn,
    /// On three tables, and one of them includes a part of the key.
    Several,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Table {
    Site,
    Bin,
    Carrier,
}

struct Unique {
    table: Table,
    columns: &'static [&'static str],
}

const XML_DESCRIPTOR: &str = r#"
[table.site]
at = "site"
key = ["region", "code"]
mode = "@mode"
fields = { region = "region", code = "code", phone = "phone", street = "street", floor = { type = "integer", default = 1 } }

[table.bin]
parent = "site"
at = "bins/bin"
key = ["aisle", "shelf"]
mode = "@mode"
fields = { aisle = "aisle", shelf = "shelf", barcode = "barcode" }

[table.note]
parent = "site"
at = "notes/note"
fields = { body = "." }

[table.carrier]
at = "carrier"
key = ["region", "code"]
id = false
mode = "@mode"
fields = { region = "region", code = "code", phone = "phone", street = "street", floor = { type = "integer", default = 1 } }
"#;

const CSV_DESCRIPTOR: &str = r#"
[source]
fold = "record"
split = { notes = "+" }

[table.site]
when = "kind == 'site'"
key = ["region", "code"]
mode = "mode"

[table.site.fields]
kind = { store = false }
region = "region"
code = "code"
phone = "phone"
street = "street"
floor = { type = "integer", default = 1 }

[table.bin]
parent = "site"
at = "row"
key = ["aisle", "shelf"]
mode = "bin_mode"
fields = { aisle = "aisle", shelf = "shelf", barcode = "barcode" }

[table.note]
parent = "site"
at = "notes"
fields = { body = "." }

[table.carrier]
when = "kind == 'carrier'"
key = ["region", "code"]
id = false
mode = "mode"

[table.carrier.fields]
kind = { store = false }
region = "region"
code = "code"
phone = "phone"
street = "street"
floor = { type = "integer", default = 1 }
"#;

impl Constraints {
    fn uniques(self) -> &'static [Unique] {
        match self {
            Self::KeysOnly => &[],
            Self::Column => &[Unique { table: Table::Site, columns: &["phone"] }],
            Self::Pair => &[Unique { table: Table::Site, columns: &["street", "floor"] }],
            Self::ChildColumn => &[Unique { table: Table::Bin, columns: &["barcode"] }],
            Self::Several => &[
                Unique { table: Table::Site, columns: &["region", "phone"] },
                Unique { table: Table::Site, columns: &["street", "floor"] },
                Unique { table: Table::Bin, columns: &["shelf", "barcode"] },
                Unique { table: Table::Carrier, columns: &["phone"] },
            ],
        }
    }
}

impl Table {
    fn name(self) -> &'static str {
        match self {
            Self::Site => "site",
            Self::Bin => "bin",
            Self::Carrier => "carrier",
        }
    }
}

impl Scenario for Sites {
    fn prepare(&self, sandbox: &Sandbox) {
        sandbox.write("p.toml", if self.format == Format::Xml { XML_DESCRIPTOR } else { CSV_DESCRIPTOR });
        let mut sql = String::from(
            "DROP TABLE IF EXISTS site; DROP TABLE IF EXISTS bin; DROP TABLE IF EXISTS note; DROP TABLE IF EXISTS carrier;
             CREATE TABLE carrier (region text, code text, phone text, street text, floor integer CHECK (floor <> 13),
                                   UNIQUE (region, code));",
        );
        // Otherwise impex creates them, with its own indexes for keys that may be null.
        if self.constraints != Constraints::KeysOnly {
            sql += "CREATE TABLE site (id ID, region text, code text, phone text, street text, floor integer,
                                       UNIQUE (region, code));
                    CREATE TABLE bin (id ID, site_id bigint, aisle text, shelf text, barcode text,
                                      UNIQUE (site_id, aisle, shelf));";
        }
        for (number, Unique { table, columns }) in self.constraints.uniques().iter().enumerate() {
            sql += &format!("CREATE UNIQUE INDEX unique_{number} ON {} ({});", table.name(), columns.join(", "));
        }
        sandbox.execute(&sql);
    }

    fn stored(&self, sandbox: &Sandbox) -> Vec<Vec<String>> {
        let queries = [
            "SELECT region, code, phone, street, floor FROM site",
            "SELECT region, code, aisle, shelf, barcode FROM bin LEFT JOIN site ON site.id = site_id",
            "SELECT region, code, row_number() OVER (PARTITION BY site_id ORDER BY note.id), body
             FROM note LEFT JOIN site ON site.id = site_id",
            "SELECT region, code, phone, street, floor FROM carrier",
        ];
        queries.iter().map(|sql| sandbox.rows(sql)).collect()
    }

    fn allows_several_bulkers(&self) -> bool {
        self.constraints == Constraints::KeysOnly
    }

    fn runs(&self, count: usize, records: Range<usize>) -> BoxedStrategy<Vec<Run>> {
        let Self { format, constraints } = *self;
        let with_expectations = move |files: Vec<files::File>| {
            let mut model = Model::new(constraints.uniques());
            let mut runs = Vec::new();
            for mut file in files {
                file.records = pairs::pair_up(&file, &model);
                let expected = model.run(&mut file);
                let text = if format == Format::Xml { file.xml() } else { file.csv() };
                runs.push(Run { edits: String::new(), mode: file.mode, settings: file.settings, text, expected });
            }
            runs
        };
        collection::vec(files::file(format, records), count).prop_map(with_expectations).boxed()
    }
}
