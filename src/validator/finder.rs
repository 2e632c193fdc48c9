//! Answers a validator's questions from the run's database.

use super::lookups::{Finder, Respelled};
use crate::common::{DbError, DbResult};
use crate::context::RunContext;
use crate::db::Spelling;
use crate::model::{Code, Key, Problem, Value};
use crate::plan::Match;

impl Finder for RunContext<'_> {
    fn targets(&self, reference: usize, lookup_keys: &[Key]) -> DbResult<Vec<Match>> {
        let Some(database) = self.lookup_database else { return Ok(vec![Match::None; lookup_keys.len()]) };
        let ask = |keys: &[Key]| database.read_rows(|tx| self.pipeline.find_targets(tx, reference, keys));
        // What a column's type cannot read, as a uuid column cannot read most texts, matches nothing.
        bisect(lookup_keys, &ask, &|_, _| Match::None)
    }

    fn spellings(&self, opaque_column: usize, texts: &[Value]) -> DbResult<Vec<Respelled>> {
        let Some(database) = self.lookup_database else { return Ok(texts.iter().cloned().map(Ok).collect()) };
        let column = &self.pipeline.schema.opaque_columns[opaque_column];
        let exact = |(spelling, text): (Spelling, &Value)| {
            spelling.ok_or_else(|| {
                let reason = format!(
                    "the column's type {} would round or cut it; shorten it, or widen the column",
                    column.type_name
                );
                Problem::new(Code::DoesNotFit, reason).value(&text.to_text())
            })
        };
        let ask = |texts: &[Value]| {
            let spellings = database.read(|connection| connection.respell(column, &Vec::from_iter(texts)))?;
            Ok(spellings.into_iter().zip(texts).map(exact).collect())
        };
        let refused = |text: &Value, error: DbError| {
            Err(Problem::new(Code::Database, format!("{error}; correct the value")).value(&text.to_text()))
        };
        bisect(texts, &ask, &refused)
    }
}

/// Halves the questions that the database refuses, until the one to blame stands alone.
fn bisect<Question, Answer>(
    questions: &[Question],
    ask: &impl Fn(&[Question]) -> DbResult<Vec<Answer>>,
    refused: &impl Fn(&Question, DbError) -> Answer,
) -> DbResult<Vec<Answer>> {
    match (ask(questions), questions) {
        (Err(error @ DbError::Refused(_)), [question]) => Ok(vec![refused(question, error)]),
        (Err(DbError::Refused(_)), [_, _, ..]) => {
            let (earlier, later) = questions.split_at(questions.len() / 2);
            let mut answers = bisect(earlier, ask, refused)?;
            answers.extend(bisect(later, ask, refused)?);
            Ok(answers)
        }
        (answers, _) => answers,
    }
}
