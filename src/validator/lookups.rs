//! What a validator asks the database, a batch at a time: the rows that lookups find, and how columns spell texts.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

use crate::common::DbResult;
use crate::model::{Key, Problem, Value};
use crate::plan::Match;

/// Past this many entries the caches start anew, so that memory stays flat.
const CAPACITY: usize = 100_000;
const MAX_TEXT_BYTES: usize = 8 << 20;

/// A text as its column would hold it.
pub type Respelled = Result<Value, Box<Problem>>;

/// Each method gives one answer for each question.
pub trait Finder {
    fn targets(&self, reference: usize, lookup_keys: &[Key]) -> DbResult<Vec<Match>>;

    fn spellings(&self, opaque_column: usize, texts: &[Value]) -> DbResult<Vec<Respelled>>;
}

pub struct Lookups<'a> {
    finder: &'a dyn Finder,
    targets: Cache<Key, Match>,
    spellings: Cache<Value, Respelled>,
    /// Of the texts that were asked about.
    text_bytes: usize,
    has_missed: bool,
}

/// Questions are grouped by the number of their reference or column.
struct Cache<Question, Answer> {
    answers: HashMap<(usize, Question), Answer>,
    missed: BTreeMap<usize, Vec<Question>>,
}

impl<'a> Lookups<'a> {
    pub fn new(finder: &'a dyn Finder) -> Self {
        Self { finder, targets: Cache::new(), spellings: Cache::new(), text_bytes: 0, has_missed: false }
    }

    /// None if the answer has yet to be fetched.
    pub fn target(&mut self, reference: usize, lookup_key: &Key) -> Option<&Match> {
        let found = self.targets.get(reference, lookup_key);
        if found.is_none() {
            self.has_missed = true;
            self.text_bytes += lookup_key.iter().map(Value::heap_size).sum::<usize>();
        }
        found
    }

    /// None if the answer has yet to be fetched.
    pub fn spelling(&mut self, opaque_column: usize, text: &Value) -> Option<&Respelled> {
        let found = self.spellings.get(opaque_column, text);
        if found.is_none() {
            self.has_missed = true;
            self.text_bytes += text.heap_size();
        }
        found
    }

    /// Whether an answer has been lacking since the last call.
    pub fn take_missed(&mut self) -> bool {
        std::mem::take(&mut self.has_missed)
    }

    pub fn fetch_missed(&mut self) -> DbResult<()> {
        self.targets.fetch_missed(|reference, lookup_keys| self.finder.targets(reference, lookup_keys))?;
        self.spellings.fetch_missed(|column, texts| self.finder.spellings(column, texts))
    }

    pub fn trim(&mut self) {
        if self.targets.answers.len().max(self.spellings.answers.len()) > CAPACITY || self.text_bytes > MAX_TEXT_BYTES {
            self.targets.answers.clear();
            self.spellings.answers.clear();
            self.text_bytes = 0;
        }
    }
}

impl<Question: Clone + Hash + Ord, Answer> Cache<Question, Answer> {
    fn new() -> Self {
        Self { answers: HashMap::default(), missed: BTreeMap::new() }
    }

    fn get(&mut self, group: usize, question: &Question) -> Option<&Answer> {
        let found = self.answers.get(&(group, question.clone()));
        if found.is_none() {
            self.missed.entry(group).or_default().push(question.clone());
        }
        found
    }

    fn fetch_missed(&mut self, ask: impl Fn(usize, &[Question]) -> DbResult<Vec<Answer>>) -> DbResult<()> {
        for (group, mut questions) in std::mem::take(&mut self.missed) {
            questions.sort_unstable();
            questions.dedup();
            let answers = ask(group, &questions)?;
            self.answers.extend(questions.into_iter().map(|question| (group, question)).zip(answers));
        }
        Ok(())
    }
}

#[cfg(any(test, fuzzing))]
pub struct NoDatabase;

#[cfg(any(test, fuzzing))]
impl Finder for NoDatabase {
    fn targets(&self, _: usize, lookup_keys: &[Key]) -> DbResult<Vec<Match>> {
        Ok(vec![Match::None; lookup_keys.len()])
    }

    fn spellings(&self, _: usize, texts: &[Value]) -> DbResult<Vec<Respelled>> {
        Ok(texts.iter().cloned().map(Ok).collect())
    }
}
