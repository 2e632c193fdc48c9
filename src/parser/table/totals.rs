//! Tells a row of totals from a record that happens to be called Total, by whether it sums the rows above it.

use foldhash::HashMap;

use super::rows::Rows;
use crate::common::SourceError;
use crate::model::{Amount, Kind, Notation, Value, ValueFormat};

const LABELS: [&str; 16] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sub total",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "zwischensumme",
    "gesamtergebnis",
    "totaal",
    "totale",
    "somme",
    "sous-total",
    "suma",
];
/// Totals are rounded to cents.
const TOLERANCE: f64 = 0.0051;

#[derive(Clone, Copy, PartialEq)]
pub enum Totals {
    /// Some number in it is the sum of its column.
    Proven,
    /// It ends the table or has gaps, as totals do, and no sum proves it.
    Likely,
}

/// By where each row starts.
pub type TotalsIndex = HashMap<u64, Totals>;

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// Nothing but the word.
    Bare,
    /// Such as `Total lamps`, or a key such as `SUM 41`.
    WithText,
}

#[derive(Default)]
struct Sums {
    /// With a decimal point and with a decimal comma.
    by_column: Vec<[f64; 2]>,
    rows: usize,
}

/// The label of a row that has only that and numbers, and no other key.
#[inline]
pub fn label(rows: &Rows<'_>, key_column: usize) -> Option<Label> {
    let mut filled = rows.cells.iter().map(<[u8]>::trim_ascii).enumerate().filter(|(_, cell)| !cell.is_empty());
    let (column, first) = filled.next().filter(|(_, cell)| matches!(cell[0] | 0x20, b't' | b'g' | b's' | b'z'))?;
    let rest_after = |word: &str| {
        let (start, rest) = first.split_at_checked(word.len())?;
        (matches!(rest.first(), None | Some(b' ' | b':')) && start.eq_ignore_ascii_case(word.as_bytes()))
            .then_some(rest)
    };
    let rest = LABELS.into_iter().filter_map(rest_after).min_by_key(|rest| rest.len())?;
    let others: Vec<(usize, &[u8])> = filled.collect();
    let is_total = |&(position, cell): &(usize, &[u8])| {
        (position != key_column || column == key_column) && str::from_utf8(cell).ok().and_then(Amount::parse).is_some()
    };
    let label = if matches!(rest, b"" | b":") { Label::Bare } else { Label::WithText };
    (!others.is_empty() && others.iter().all(is_total)).then_some(label)
}

/// Reads all of a table's records.
pub fn index(mut rows: Rows<'_>, key_column: usize) -> Result<TotalsIndex, SourceError> {
    let formats = ['.', ','].map(|mark| ValueFormat { decimal: Some(mark), ..ValueFormat::default() });
    let mut index = TotalsIndex::default();
    let (mut all, mut section) = (Sums::default(), Sums::default());
    let mut last_labelled = None;
    while let Some(row) = rows.next()? {
        let numbers: Vec<[f64; 2]> =
            rows.cells.iter().map(|cell| formats.each_ref().map(|it| number(cell, it))).collect();
        let label = label(&rows, key_column);
        last_labelled = Some(row.span.start).filter(|_| label == Some(Label::Bare));
        let summed_rows =
            [&all, &section].into_iter().find(|sums| label.is_some() && sums.match_any(&numbers)).map(|it| it.rows);
        if let Some(summed_rows) = summed_rows {
            // Two records may well have the same number.
            let is_chance = summed_rows == 1 && label == Some(Label::WithText);
            index.insert(row.span.start, if is_chance { Totals::Likely } else { Totals::Proven });
            section = Sums::default();
        } else if label == Some(Label::Bare) && rows.cells.iter().any(|cell| cell.trim_ascii().is_empty()) {
            index.insert(row.span.start, Totals::Likely);
            section = Sums::default();
        } else {
            all.add(&numbers);
            section.add(&numbers);
        }
    }
    if let Some(start) = last_labelled {
        index.entry(start).or_insert(Totals::Likely);
    }
    Ok(index)
}

/// 0 for any other cell.
fn number(cell: &[u8], format: &ValueFormat) -> f64 {
    let text = str::from_utf8(cell).unwrap_or_default().trim();
    let may_be_number =
        text.contains(|c: char| c.is_ascii_digit()) && text.bytes().filter(u8::is_ascii_alphabetic).count() <= 3;
    match may_be_number.then(|| format.read(Kind::Float, text, Notation::Written)) {
        Some(Ok(Value::Float(number))) => number.get(),
        _ => 0.0,
    }
}

impl Sums {
    fn add(&mut self, numbers: &[[f64; 2]]) {
        self.rows += 1;
        self.by_column.resize(self.by_column.len().max(numbers.len()), [0.0; 2]);
        for (sum, number) in self.by_column.as_flattened_mut().iter_mut().zip(numbers.as_flattened()) {
            *sum += number;
        }
    }

    fn match_any(&self, numbers: &[[f64; 2]]) -> bool {
        let mut pairs = self.by_column.as_flattened().iter().zip(numbers.as_flattened());
        pairs.any(|(sum, number)| *number != 0.0 && (sum - number).abs() <= TOLERANCE + number.abs() * 1e-10)
    }
}
