//! The manual's guide to an application's tables, for the articles' descriptor, with no batches and no database.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{File, Record};
use super::{Articles, MAX_CHANGES};
use crate::model::run::{Expected, Mode, Outcome, Text, resulting, row};

#[derive(Clone)]
pub struct Model {
    variant: Articles,
    articles: BTreeMap<&'static str, Article>,
    categories: BTreeSet<&'static str>,
    /// Each with its mode, and whether the latest run has brought it.
    waiting: BTreeMap<&'static str, (Record, Mode, bool)>,
    discarded: Vec<(Record, Mode)>,
}

#[derive(Clone, Default, PartialEq)]
struct Article {
    name: Text,
    /// What impex last wrote as the name. None if it wrote nothing.
    written_name: Option<Text>,
    note: Text,
    first_price: u8,
    price: u8,
    lowest: u8,
    sizes: [Text; 2],
    category: Text,
    is_deleted: bool,
}

impl Model {
    pub fn new(variant: Articles) -> Self {
        Self {
            variant,
            articles: BTreeMap::new(),
            categories: BTreeSet::new(),
            waiting: BTreeMap::new(),
            discarded: Vec::new(),
        }
    }

    pub fn run(&mut self, file: &File) -> Expected {
        for edit in &file.edits {
            if let Some(article) = self.articles.get_mut(edit.sku) {
                (article.name, article.note) = (edit.text, edit.text);
            }
        }
        self.waiting.values_mut().for_each(|(.., is_new)| *is_new = false);
        let before = self.clone();
        let mut expected = Expected::default();
        for record in &file.records {
            let mode = record.mode.unwrap_or(file.mode);
            let outcome = self.apply(record, mode, false, &mut expected);
            if outcome <= Outcome::Deleted || mode == Mode::Delete {
                self.waiting.remove(record.sku);
            }
            expected.outcomes.push(outcome);
        }
        let changes = expected.outcomes.iter().filter(|it| matches!(it, Outcome::Updated | Outcome::Deleted)).count();
        expected.is_held = self.variant == Articles::Guarded && changes > MAX_CHANGES;
        expected.stored = if expected.is_held { before.stored() } else { self.stored() };
        if expected.is_held {
            let is_written = |it: &&mut Outcome| matches!(it, Outcome::Inserted | Outcome::Updated | Outcome::Deleted);
            expected.outcomes.iter_mut().filter(is_written).for_each(|outcome| *outcome = Outcome::Held);
            if file.decision != Some("approve") {
                *self = before;
            }
        }
        let has_held = expected.is_held || self.waiting.values().any(|(.., is_new)| *is_new);
        if let Some(command) = file.decision.filter(|_| has_held) {
            if !expected.is_held {
                self.decide_records(command);
            }
            expected.decision = Some((command, self.stored()));
        }
        expected
    }

    fn decide_records(&mut self, command: &str) {
        let decided: Vec<_> = self.waiting.extract_if(.., |_, (.., is_new)| *is_new).collect();
        for (_, (record, mode, _)) in decided {
            match command {
                "approve" => _ = self.apply(&record, mode, true, &mut Expected::default()),
                _ => self.discarded.push((record, mode)),
            }
        }
    }

    fn hold(&mut self, record: &Record, mode: Mode) -> Outcome {
        if mode == Mode::Omit {
            return Outcome::Omitted;
        }
        if self.discarded.contains(&(record.clone(), mode)) {
            return Outcome::Ignored;
        }
        if self.waiting.get(record.sku).is_none_or(|(earlier, its_mode, _)| (earlier, *its_mode) != (record, mode)) {
            self.waiting.insert(record.sku, (record.clone(), mode, true));
        }
        Outcome::Held
    }

    fn apply(&mut self, record: &Record, mode: Mode, is_approved: bool, expected: &mut Expected) -> Outcome {
        let stored = self.articles.get(record.sku).cloned();
        let live = self.articles.get_mut(record.sku).filter(|article| !article.is_deleted);
        match (mode, live) {
            (Mode::Delete, None) | (Mode::Ignore, Some(_)) => return Outcome::Ignored,
            (Mode::Delete, Some(article)) => {
                article.is_deleted = true;
                return Outcome::Deleted;
            }
            (Mode::Initial, Some(_)) => return Outcome::Rejected,
            _ => {}
        }
        let (article, kept) = match &stored {
            Some(stored) => stored.updated(record, mode),
            None => (Article::new(record), 0),
        };
        let outcome = match stored {
            Some(stored) if 2 * record.price < stored.price && !is_approved => {
                let holds = matches!(self.variant, Articles::WithHolds | Articles::Guarded);
                return if holds { self.hold(record, mode) } else { Outcome::Rejected };
            }
            _ if mode == Mode::Omit => return Outcome::Omitted,
            Some(stored) if stored == article => Outcome::Unchanged,
            Some(_) => Outcome::Updated,
            None => Outcome::Inserted,
        };
        expected.kept += kept;
        if let Some(path) = article.category.filter(|_| self.variant == Articles::InTree) {
            self.categories.extend([path, &path[..1]]);
        }
        self.articles.insert(record.sku, article);
        outcome
    }

    fn stored(&self) -> Vec<Vec<String>> {
        let article = |(sku, it): (&&str, &Article)| {
            let Article { first_price, price, lowest, sizes: [width, height], .. } = *it;
            let (texts, others) = (row(&[it.name, it.note]), row(&[width, height, it.category]));
            format!("{sku}|{texts}|{sku}-{first_price}|{price}|{lowest}|{others}|{}", u8::from(it.is_deleted))
        };
        let (categories, waiting) = (self.categories.iter(), self.waiting.keys());
        let articles = self.articles.iter().map(article).collect();
        vec![articles, categories.map(|it| it.to_string()).collect(), waiting.map(|it| it.to_string()).collect()]
    }
}

impl Article {
    fn new(record: &Record) -> Self {
        let empty = Self { first_price: record.price, lowest: record.price, ..Self::default() };
        let (article, _) = empty.updated(record, Mode::Update);
        Self { written_name: Some(article.name), ..article }
    }

    /// With the number of values that it has kept against the record.
    fn updated(&self, record: &Record, mode: Mode) -> (Self, usize) {
        let mut new = Self {
            price: record.price,
            lowest: self.lowest.min(record.price),
            sizes: [0, 1].map(|size| resulting(self.sizes[size], record.sizes[size], Mode::Update)),
            category: resulting(self.category, record.category, mode),
            is_deleted: false,
            ..self.clone()
        };
        let mut kept = usize::from(record.price != self.first_price);
        match resulting(self.name, record.name, mode) {
            name if name == self.name => {}
            name if self.written_name.unwrap_or_default() == self.name => {
                (new.name, new.written_name) = (name, Some(name))
            }
            _ => kept += 1,
        }
        match resulting(self.note, record.note, mode) {
            note if note == self.note => {}
            note if self.note.is_none() => new.note = note,
            _ => kept += 1,
        }
        (new, kept)
    }
}
