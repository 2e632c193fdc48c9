//! What the records of one kind were seen to hold.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::model::tree::{Content, Node};
use crate::model::{Kind, ValueFormat};

/// How many values are remembered for finding a key.
const MAX_SAMPLED: usize = 8_000_000;
/// What a float, and so SQLite, holds exactly.
const MAX_DIGITS: usize = 15;
/// Longer numbers are mostly codes, as GTINs are.
const MAX_WHOLE_DIGITS: usize = 7;
const TYPES: [Kind; 5] = [Kind::Integer, Kind::Decimal, Kind::Boolean, Kind::Date, Kind::Timestamp];

pub struct Records {
    pub at: Option<String>,
    pub seen: NodeStats,
    /// How many of the first records have their values sampled.
    pub sampled: u32,
    pub first_line: Option<u32>,
    room: usize,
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
    misfits: [bool; 5],
    /// The fewest decimals that a number has, and the most of one that ends in 0. Versions such as 1.1 and 1.10 differ so.
    fewest_decimals: Option<usize>,
    most_padded: usize,
    /// The number of a record, and the hash of a value in it.
    pub sample: Vec<(u32, u64)>,
    pub children: Vec<NodeStats>,
    positions: HashMap<(bool, compact_str::CompactString), usize>,
    last_parent: u64,
}

impl Records {
    pub fn new(at: Option<String>) -> Self {
        Self { at, seen: NodeStats::default(), sampled: 0, first_line: None, room: MAX_SAMPLED }
    }

    pub fn add(&mut self, record: Node<'_>) {
        self.first_line.get_or_insert(record.line());
        let number = (self.room > 0).then_some(self.sampled);
        self.sampled += u32::from(number.is_some());
        self.seen.add(record, number, &mut self.room);
    }
}

impl NodeStats {
    /// `record` is None where no sample is kept.
    fn add(&mut self, node: Node<'_>, record: Option<u32>, room: &mut usize) {
        self.count += 1;
        self.is_mixed |= node.content() == Content::Mixed;
        if node.content() != Content::Elements && !node.value().is_empty() {
            self.add_value(node.value());
            self.sample.extend(record.map(|record| (record, FixedState::default().hash_one(node.value()))));
            *room = room.saturating_sub(1);
        }
        for child in node.children() {
            let position =
                *self.positions.entry((child.is_attribute(), child.name_text().into())).or_insert_with(|| {
                    self.children.push(Self {
                        name: child.name_text().into(),
                        is_attribute: child.is_attribute(),
                        ..Self::default()
                    });
                    self.children.len() - 1
                });
            let own = &mut self.children[position];
            own.repeats |= std::mem::replace(&mut own.last_parent, self.count) == self.count;
            own.add(child, record.filter(|_| !own.repeats), room);
        }
    }

    fn add_value(&mut self, text: &str) {
        if self.filled == 0 {
            self.example = text.chars().take(40).collect();
        }
        (self.filled, self.longest) = (self.filled + 1, self.longest.max(text.len()));
        if let Some((_, decimals)) = text.split_once('.') {
            self.fewest_decimals = Some(self.fewest_decimals.unwrap_or(usize::MAX).min(decimals.len()));
            self.most_padded = self.most_padded.max(if decimals.ends_with('0') { decimals.len() } else { 0 });
        }
        for (kind, misfit) in TYPES.into_iter().zip(&mut self.misfits).filter(|(_, misfit)| !**misfit) {
            let is_exact = kind.parse(text, &ValueFormat::default()).is_ok_and(|value| value.to_text() == text);
            let whole = text.trim_start_matches('-').split('.').next().unwrap_or_default();
            *misfit = !is_exact
                || (kind == Kind::Decimal && self.fewest_decimals.is_some_and(|fewest| fewest < self.most_padded))
                || (matches!(kind, Kind::Integer | Kind::Decimal)
                    && (text.len() > MAX_DIGITS || whole.len() > MAX_WHOLE_DIGITS));
        }
    }

    /// The first type that reads every value exactly.
    pub fn kind(&self) -> Kind {
        TYPES
            .into_iter()
            .zip(self.misfits)
            .find(|(_, misfit)| !misfit && self.filled > 0 && !self.is_mixed)
            .map_or(Kind::Text, |(kind, _)| kind)
    }

    pub fn weight(&self) -> u64 {
        self.filled + self.children.iter().map(Self::weight).sum::<u64>()
    }
}
