//! Case tables for the order of writing, and for bisection.

use super::bisector::Bisector;
use super::collisions;
use super::error::WriteError;
use super::levels;
use super::pending::{PendingRecord, RecordResult};
use super::queued::QueuedRecord;
use crate::context::PackedRecords;
use crate::db::{self, Access, Address, BoundPipeline, WriteOrder};
use crate::descriptor::{Descriptor, Pass};
use crate::model::{Code, Key, Mode, Outcome, Problem, Value};
use crate::plan::{Deferred, Planner, Position, Record, Row, StoredRow};

const PLAIN: &str = "table.t = { key = ['k'], fields = { k = 'k', v = 'v' } }";
const TREE: &str = "table.t = { key = ['k'], fields = { k = 'k', v = { lookup = 't', match.k = 'v' } } }";
const UNIQUE: &str = "CREATE TABLE t (id integer PRIMARY KEY, k text UNIQUE, v text UNIQUE)";
const TRIGGER: &str = "CREATE TABLE t (id integer PRIMARY KEY, k text UNIQUE, v text); CREATE TRIGGER a AFTER INSERT ON t BEGIN SELECT 1; END";

fn bind(descriptor: &str, sql: &str) -> BoundPipeline {
    let pipeline = Descriptor::new("p", "p", descriptor).compile().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut connection = Address::file(folder.path().join("db")).connect(Access::Scratch).unwrap();
    connection.execute(sql).unwrap();
    db::bind(&pipeline, connection.backend(), Some(&mut *connection), Vec::new()).unwrap()
}

/// A record for each word: `a` has only its key, `a=x` a value, `a>b` looks up `b`, and `-a` deletes.
fn records(pipeline: &BoundPipeline, words: &str) -> Vec<Record> {
    let record = |(number, word): (u64, &str)| {
        let mode = if word.starts_with('-') { Mode::Delete } else { Mode::Update };
        let (key, value) = word.split_once(['=', '>']).unwrap_or((word, ""));
        let mut row = Row { values: [Some(key.trim_start_matches('-').into()), None].into(), ..Row::default() };
        if word.contains('=') {
            row.values[1] = Some(value.into());
        } else if word.contains('>') {
            row.deferred.push(Deferred::Reference {
                created: Vec::new(),
                field: 1,
                lookup_key: Key::from_iter([value.into()]),
                blank: None,
            });
        }
        Record::new(Position { number, ..Position::default() }, pipeline, 0, mode, row)
    };
    (0..).zip(words.split(' ')).map(record).collect()
}

#[test]
fn a_record_is_on_a_level_above_those_that_it_depends_on() {
    let cases = [
        (PLAIN, "", "c a b", "a b c"),
        (PLAIN, "", "b=1 a b=2 -b -a c", "a b=1 c | -a b=2 | -b"),
        (TREE, "", "c b>c a>b d", "c d | b>c | a>b"),
        (TREE, "", "a>b b", "a>b | b"),
        (TREE, "", "c>a b>a", "b>a c>a"),
        (TREE, "", "b -c -d a", "b | -c -d | a"),
        (PLAIN, UNIQUE, "c=1 a=2 b=3", "c=1 a=2 b=3"),
        (PLAIN, UNIQUE, "c=1 c=2 b=1", "c=1 | c=2 b=1"),
        (PLAIN, UNIQUE, "c=1 -a b=2", "c=1 | -a | b=2"),
        (PLAIN, TRIGGER, "c b c a", "c b | c a"),
    ];
    for (descriptor, sql, file, expected) in cases {
        let pipeline = bind(descriptor, sql);
        let packed = PackedRecords::pack(&records(&pipeline, file), &pipeline).unwrap();
        let mut queued: Vec<_> = packed.iter().map(QueuedRecord::new).collect();
        levels::sort(
            &mut queued,
            &pipeline,
            Pass::Data,
            &WriteOrder::of(&pipeline, Pass::Data),
            levels::CommitOrder::ByKey,
        )
        .unwrap();
        let word = |record: &QueuedRecord<'_>| file.split(' ').nth(record.number() as usize).unwrap();
        let levels = queued.chunk_by(|a, b| a.sort_key.level == b.sort_key.level);
        let levels: Vec<String> = levels.map(|level| level.iter().map(word).collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(levels.join(" | "), expected, "{file}");
    }
}

/// The table has `a=1` and `b=2`.
#[test]
fn changes_share_statements_unless_one_takes_what_a_later_one_frees() {
    let loose = "CREATE TABLE t (id integer PRIMARY KEY, k text UNIQUE, v text COLLATE NOCASE UNIQUE)";
    let cases = [
        ("", "c=1 a=3 d=4", "c=1 a=3 d=4"),
        (UNIQUE, "c=5 a=3 d=4 b=6", "c=5 a=3 d=4 b=6"),
        (UNIQUE, "a=3 c=1", "a=3 c=1"),
        (UNIQUE, "c=1 a=3 d=4", "c=1 | a=3 d=4"),
        (UNIQUE, "a=2 b=1", "a=2 | b=1"),
        (loose, "c=5 d=6 a=3 e=7", "c=5 d=6 | a=3 | e=7"),
        (TRIGGER, "c=5 a=3 b=4 d=6", "c=5 | a=3 b=4 | d=6"),
    ];
    let stored =
        [["a", "1"], ["b", "2"]].map(|row| StoredRow { values: row.map(Value::from).into(), ..Default::default() });
    for (sql, file, expected) in cases {
        let pipeline = bind(PLAIN, sql);
        let records = records(&pipeline, file);
        let mut changes = Vec::new();
        for Record { mode, row, .. } in &records {
            let stored = stored.iter().find(|stored| stored.values[0] == *row.value(0));
            changes.push(Planner::new(&pipeline, Pass::Data).plan(0, *mode, row, stored).unwrap().change.unwrap());
        }
        let words: Vec<&str> = file.split(' ').collect();
        let groups = collisions::groups(&changes, &pipeline, &WriteOrder::of(&pipeline, Pass::Data));
        let groups: Vec<String> = groups.into_iter().map(|group| words[group].join(" ")).collect();
        assert_eq!(groups.join(" | "), expected, "{file}");
    }
}

/// Writes 1000 records, and tells how many attempts that took. A refusal's message may quote its record's key.
fn bisect(refused: &[u64], quotes_key: bool) -> usize {
    let words: Vec<String> = (0..1000).map(|number| format!("k{number}")).collect();
    let mut records = records(&bind(PLAIN, ""), &words.join(" "));
    let mut batch: Vec<_> = records.iter_mut().map(PendingRecord::new).collect();
    let mut written = Vec::new();
    let mut attempts = 0;
    let attempt = |part: &mut [PendingRecord<'_>], _| {
        attempts += 1;
        if let Some(number) = part.iter().map(PendingRecord::number).find(|number| refused.contains(number)) {
            let reason = if quotes_key { format!("Key (k)=(k{number}) is wrong") } else { "no".into() };
            return Ok(Err(WriteError::Refused(Problem::new(Code::Database, reason))));
        }
        for pending in part {
            pending.result = RecordResult::new(Outcome::Inserted);
            written.push(pending.number());
        }
        Ok(Ok(()))
    };
    assert!(Bisector::default().write(&mut batch, attempt).is_ok());
    let rejected = batch.iter().filter(|pending| pending.outcome() == Outcome::Rejected);
    assert_eq!(rejected.map(PendingRecord::number).collect::<Vec<_>>(), refused);
    assert_eq!(written, (0..1000).filter(|number| !refused.contains(number)).collect::<Vec<_>>());
    attempts
}

#[test]
fn bisection_rejects_the_refused_records_alone_and_writes_the_others_once_and_in_order() {
    let all: Vec<u64> = (0..1000).collect();
    let cases: [(&[u64], bool, usize); 6] = [
        (&[], false, 10),
        (&[0], false, 12),
        (&[999], false, 30),
        (&[500, 501, 700], false, 60),
        (&[500, 501, 700], true, 25),
        (&all, false, 1000),
    ];
    for (refused, quotes_key, most_attempts) in cases {
        let attempts = bisect(refused, quotes_key);
        assert!(attempts <= most_attempts, "{attempts} attempts for {refused:?}");
    }
}
