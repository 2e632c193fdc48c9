//! All changes that wait in a run, as a file.

use std::io::{self, BufReader, Write};

use serde_json::Value as Json;
use strum::{Display, IntoStaticStr, VariantArray};

use super::held_run::HeldRun;
use crate::common::Error;
use crate::ledger::change::{HeldRecord, RecordChange, RowChange};
use crate::ledger::{FileRole, contents, from_json, holds};
use crate::parser::guard_formula;

const HEADINGS: [&str; 12] =
    ["file", "line", "table", "key", "change", "row_table", "row_key", "row_change", "field", "old", "new", "reason"];

#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ChangeFormat {
    /// A row for each value.
    Csv,
    /// A line for each record.
    Jsonl,
}

impl HeldRun {
    pub fn write_changes(&self, format: ChangeFormat, out: &mut dyn Write) -> Result<(), Error> {
        if format == ChangeFormat::Jsonl {
            return self.for_each_change(|record| Ok(writeln!(out, "{}", serde_json::json!(record))?));
        }
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(HEADINGS).map_err(io_error)?;
        self.for_each_change(|record| Ok(write_rows(&mut writer, &record).map_err(io_error)?))?;
        Ok(writer.flush()?)
    }

    /// In file order.
    pub(super) fn for_each_change(&self, mut each: impl FnMut(HeldRecord) -> Result<(), Error>) -> Result<(), Error> {
        if !self.is_whole {
            return holds::for_each(&self.database, self.id(), None, |hold| each(from_json(&hold.details)?));
        }
        for content in self.database.read(|connection| contents::with_role(connection, self.id(), FileRole::Changes))? {
            let lines = BufReader::new(contents::Reader::new(&self.database, &content));
            for record in serde_json::Deserializer::from_reader(lines).into_iter() {
                each(record.map_err(io::Error::from)?)?;
            }
        }
        Ok(())
    }
}

fn write_rows(
    writer: &mut csv::Writer<&mut dyn Write>,
    HeldRecord { change, reasons }: &HeldRecord,
) -> csv::Result<()> {
    let RecordChange { file, line, table, key, action, rows, .. } = change;
    let line = line.map(|line| line.to_string()).unwrap_or_default();
    let of_record = [file.clone().unwrap_or_default(), line, table.clone(), key.clone(), action.to_string()];
    for RowChange { table, action, key, fields, .. } in rows {
        let key: Vec<String> = key.iter().map(|(name, part)| format!("{name}={}", to_cell(part))).collect();
        let of_row = [table.clone(), key.join(" "), action.to_string()];
        let values = fields.iter().map(|(name, cell)| [name.clone(), to_cell(&cell["old"]), to_cell(&cell["new"])]);
        for of_value in values.chain(fields.is_empty().then(Default::default)) {
            let reason = reasons.join(" / ");
            let cells = of_record.iter().chain(&of_row).chain(&of_value).chain([&reason]);
            writer.write_record(cells.map(|cell| guard_formula(cell).into_owned()))?;
        }
    }
    Ok(())
}

pub(super) fn to_cell(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Keeps the kind of an I/O error, such as a closed pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
