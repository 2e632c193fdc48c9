//! The texts that a file gives to an expression, so that a number taken from one is read as the file writes numbers.
//!
//! A number that stands in none of them was spelled by the expression, and its dot is a decimal point.

use minijinja::State;
use minijinja::value::{Object, ValueKind};

use super::operand::{Operand, as_written};
use crate::model::{Kind, Notation, NumberDoubts, Value, ValueError, ValueFormat};

/// Where a filter finds them. No field can have this name.
pub(super) const VARIABLE: &str = "\0texts";

#[derive(Debug, Default)]
pub struct FileTexts(Vec<Operand>);

/// What `int` and `float` need to read a text.
#[derive(Debug)]
pub(super) struct NumberReader {
    pub texts: FileTexts,
    pub decimal: Option<char>,
    pub doubts: NumberDoubts,
}

impl Object for NumberReader {}

impl FileTexts {
    pub fn of(operands: &[Operand]) -> Self {
        let mut texts = Vec::new();
        for operand in operands {
            match operand.kind() {
                ValueKind::Seq => texts.extend(operand.try_iter().into_iter().flatten()),
                _ => texts.push(operand.clone()),
            }
        }
        Self(texts)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().filter_map(|operand| as_written(operand).as_str())
    }

    pub fn contain(&self, part: &str) -> bool {
        self.iter().any(|text| text.contains(part))
    }
}

/// None if the text is not the file's.
pub(super) fn read_number(state: &State, text: &str) -> Option<Result<Value, ValueError>> {
    let reader = state.lookup(VARIABLE)?;
    let reader = reader.downcast_object_ref::<NumberReader>().filter(|reader| reader.texts.contain(text))?;
    let format = ValueFormat { decimal: reader.decimal, ..ValueFormat::default() };
    Some(format.read(Kind::Decimal, text, Notation::InFile(&reader.doubts)))
}
