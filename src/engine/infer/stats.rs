//! What the records of one kind hold.

use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::words;
use super::written::{MAX_DIGITS, WrittenStats};
use crate::common::printable;
use crate::model::tree::{Content, Node};
use crate::model::{Kind, ValueFormat};

/// How many values are remembered for finding a key.
const MAX_SAMPLED: usize = 8_000_000;
/// Longer numbers are mostly codes, as GTINs are.
const MAX_WHOLE_DIGITS: usize = 7;
const TYPES: [Kind; 5] = [Kind::Integer, Kind::Decimal, Kind::Boolean, Kind::Date, Kind::Timestamp];

pub struct RecordStats {
    pub at: Option<String>,
    pub root: NodeStats,
    /// How many of the first records have their values sampled.
    pub sampled: u32,
    pub first_line: Option<u32>,
    /// Whether two records start on one line.
    pub shares_lines: bool,
    last_line: Option<u32>,
    /// How many more values may be sampled.
    budget: usize,
}

/// All nodes that have the same path.
#[derive(Default)]
pub struct NodeStats {
    pub name: String,
    pub is_attribute: bool,
    pub count: u64,
    pub repeats: bool,
    /// Whether text and elements mix in some, so that the value is markup.
    pub is_mixed: bool,
    /// How many have a value.
    pub filled: u64,
    pub example: String,
    pub longest: usize,
    /// For each of [`TYPES`], whether some value is not written as that type would write it.
    ruled_out: [bool; 5],
    /// If a number that ends in 0 has more decimals than another, they may be versions, such as 1.10 and 1.1.
    fewest_decimals: Option<usize>,
    most_padded_decimals: usize,
    pub written: WrittenStats,
    /// The number of a record, and the hash of a value in it.
    pub sample: Vec<(u32, u64)>,
    pub children: Vec<NodeStats>,
    /// Of the children, by whether they are attributes and by name.
    positions: HashMap<(bool, CompactString), usize>,
    /// The number of the parent in which it last occurred.
    last_parent: u64,
}

impl RecordStats {
    pub fn new(at: Option<String>) -> Self {
        Self {
            at,
            root: NodeStats::default(),
            sampled: 0,
            first_line: None,
            shares_lines: false,
            last_line: None,
            budget: MAX_SAMPLED,
        }
    }

    pub fn add(&mut self, record: Node<'_>) {
        self.first_line.get_or_insert(record.line());
        self.shares_lines |= self.last_line.replace(record.line()) == Some(record.line());
        let number = (self.budget > 0).then_some(self.sampled);
        self.sampled += u32::from(number.is_some());
        self.root.add(record, number, &mut self.budget);
    }
}

impl NodeStats {
    /// `record` is None where no sample is kept.
    fn add(&mut self, node: Node<'_>, record: Option<u32>, budget: &mut usize) {
        self.count += 1;
        self.is_mixed |= node.content() == Content::Mixed;
        if node.content() != Content::Elements && !node.value().is_empty() {
            self.add_value(node.value());
            if let Some(record) = record {
                self.sample.push((record, FixedState::default().hash_one(node.value())));
            }
            *budget = budget.saturating_sub(1);
        }
        for child in node.children() {
            let is_attribute = child.is_attribute();
            let position =
                *self.positions.entry((is_attribute, child.name_text().into())).or_insert(self.children.len());
            if position == self.children.len() {
                self.children.push(Self { name: child.name_text().into(), is_attribute, ..Self::default() });
            }
            let stats = &mut self.children[position];
            stats.repeats |= stats.last_parent == self.count;
            stats.last_parent = self.count;
            stats.add(child, record.filter(|_| !stats.repeats), budget);
        }
    }

    fn add_value(&mut self, text: &str) {
        if self.filled == 0 {
            self.example = text.chars().take(40).collect();
        }
        self.filled += 1;
        self.written.add(text);
        self.longest = self.longest.max(text.len());
        if let Some((_, decimals)) = text.split_once('.') {
            self.fewest_decimals = Some(self.fewest_decimals.unwrap_or(usize::MAX).min(decimals.len()));
            if decimals.ends_with('0') {
                self.most_padded_decimals = self.most_padded_decimals.max(decimals.len());
            }
        }
        let may_be_version = self.fewest_decimals.is_some_and(|fewest| fewest < self.most_padded_decimals);
        for (kind, ruled_out) in TYPES.into_iter().zip(&mut self.ruled_out).filter(|(_, ruled_out)| !**ruled_out) {
            let is_exact = kind.parse(text, &ValueFormat::default()).is_ok_and(|value| value.to_text() == text);
            let whole = text.trim_start_matches('-').split('.').next().unwrap_or_default();
            let is_long = text.len() > MAX_DIGITS || whole.len() > MAX_WHOLE_DIGITS;
            let is_number = matches!(kind, Kind::Integer | Kind::Decimal);
            *ruled_out = !is_exact || (is_number && is_long) || (kind == Kind::Decimal && may_be_version);
        }
    }

    /// The type of a field of this name, which is to take later files too.
    pub fn kind(&self, name: &str, is_column: bool) -> Kind {
        let WrittenStats { has_non_number, has_non_flag, has_decimal_comma, .. } = self.written;
        let is_measure = words::is_measure(name) && !words::is_count(name);
        // 2,15 under `categories` is a list.
        let is_amount = is_measure || self.written.currency.is_some() || (has_decimal_comma && !name.ends_with('s'));
        match self.exact_kind() {
            Kind::Integer | Kind::Decimal if words::is_code(name) => Kind::Text,
            Kind::Integer if is_column && !words::is_count(name) && (is_measure || has_non_flag) => Kind::Decimal,
            Kind::Integer if is_measure && has_non_flag => Kind::Decimal,
            Kind::Text if self.filled == 0 || self.is_mixed || words::is_code(name) => Kind::Text,
            Kind::Text if is_amount && !has_non_number => Kind::Decimal,
            Kind::Text if !self.written.has_non_date => Kind::Date,
            Kind::Text if !self.written.has_non_boolean => Kind::Boolean,
            kind => kind,
        }
    }

    /// The first type that reads every value exactly.
    pub fn exact_kind(&self) -> Kind {
        let first = self.ruled_out.iter().position(|ruled_out| !ruled_out);
        first.filter(|_| self.filled > 0 && !self.is_mixed).map_or(Kind::Text, |first| TYPES[first])
    }

    /// A comment for the end of a line.
    pub fn example_comment(&self) -> String {
        match self.filled {
            _ if self.count == 0 => String::new(),
            0 => "  # always empty".into(),
            _ => format!("  # {}", printable(&self.example)),
        }
    }

    pub fn weight(&self) -> u64 {
        self.filled + self.children.iter().map(Self::weight).sum::<u64>()
    }
}
