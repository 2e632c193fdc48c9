//! What every backend has to do. A new one joins in [`addresses`].

#[path = "../../tests/impex/support/host.rs"]
mod host;
#[path = "../../tests/impex/support/mysql.rs"]
mod mysql;
#[path = "../../tests/impex/support/postgres.rs"]
mod postgres;

use std::sync::Barrier;
use std::thread;

use diesel::prelude::*;
use tempfile::TempDir;

use super::table_definition::{NewIndex, TableDefinition};
use super::table_info::Index;
use super::{Access, Address, Connection, Database, DbTransaction, InsertMethod, TableInfo, migrations};
use super::{OrderedQuery, Selection, insert_if_absent};
use crate::common::{DbError, DbResult, Error, Keyword};
use crate::descriptor::TableName;
use crate::model::{Kind, Value};

/// An empty database of each backend that is installed.
fn addresses(folder: &TempDir) -> Vec<Address> {
    let on_postgres = postgres::SHARED.iter().map(|server| server.new_database());
    let on_mysql = mysql::SHARED.iter().map(|server| server.new_database());
    let servers = on_postgres.chain(on_mysql).map(|url| Address::parse(&url).unwrap());
    [Address::file(folder.path().join("test.db"))].into_iter().chain(servers).collect()
}

fn on_every_backend(test: impl Fn(&Database)) {
    for address in addresses(&TempDir::new().unwrap()) {
        println!("on {address}");
        test(&Database::open(&address, Access::Write).unwrap());
    }
}

fn connect(database: &Database) -> Box<dyn Connection> {
    database.address.connect(Access::Write).unwrap()
}

/// `ID` stands for the definition of a generated id, and `text` for a text that any index takes.
fn create(database: &Database, name: &str, columns: &str) -> TableInfo {
    let backend = database.address.backend;
    let name = TableName::parse(name);
    let columns = columns.replace("ID", backend.id_definition()).replace(" text", " varchar(99)");
    let mut connection = connect(database);
    connection.execute_ddl(&format!("CREATE TABLE {} ({columns})", backend.quote_table(&name))).unwrap();
    connection.table_info(&name).unwrap().unwrap()
}

/// Words as values. `-` is null.
fn values(words: &str) -> Vec<Value> {
    let value = |word: &str| match word.parse() {
        Ok(number) => Value::Integer(number),
        Err(_) if word == "-" => Value::Null,
        Err(_) => word.into(),
    };
    words.split_whitespace().map(value).collect()
}

fn cells(values: &[Value]) -> Vec<&Value> {
    values.iter().collect()
}

fn insert(tx: &mut DbTransaction<'_>, table: &TableInfo, words: &str) -> DbResult<usize> {
    tx.insert(table, &table.writable(), &cells(&values(words)))
}

/// All rows, sorted, one after the other.
fn contents(connection: &mut dyn Connection, table: &TableInfo) -> Vec<Value> {
    let mut rows = Vec::new();
    connection.scan(table, &[], &[], &table.writable(), &mut |_, row| rows.push(row)).unwrap();
    rows.sort();
    rows.concat()
}

#[test]
fn the_catalogue_tells_columns_keys_and_foreign_keys() {
    on_every_backend(|database| {
        create(database, "brand", "id ID, code varchar(8) NOT NULL UNIQUE, place integer DEFAULT 3, cost numeric(6,2)");
        let item = create(
            database,
            "item",
            "id ID, brand_id bigint, FOREIGN KEY (brand_id) REFERENCES brand (id) ON DELETE CASCADE",
        );
        let mut connection = connect(database);
        let brand = connection.table_info(&TableName::parse("brand")).unwrap().unwrap();
        let [id, code, place, cost] = &brand.columns[..] else { panic!("{:?}", brand.columns) };
        assert!(id.is_generated && !code.is_generated && code.not_null && !place.not_null);
        assert_eq!([code.kind, place.kind, cost.kind], [Kind::Text, Kind::Integer, Kind::Decimal]);
        assert_eq!((code.limits.max_length, cost.limits.whole_digits, cost.limits.scale), (Some(8), Some(4), Some(2)));
        assert_eq!(place.default.as_deref(), Some("3"));
        assert_eq!((&*brand.primary_key, brand.natural_key()), (&[0][..], &[1][..]));
        let key = &item.foreign_keys[0];
        assert_eq!((&*key.columns, &*key.target.name, key.is_verifiable), (&[1][..], "brand", true));
        assert_eq!(key.target_columns, Some(vec!["id".to_owned()]));
        let incoming = &brand.incoming_foreign_keys[0];
        assert_eq!((&*incoming.referrer.name, &*incoming.columns[0], incoming.cascades), ("item", "brand_id", true));
        assert!(connection.table_info(&TableName::parse("none")).unwrap().is_none());
    });
}

#[test]
fn a_canonical_name_finds_its_table_and_no_other() {
    on_every_backend(|database| {
        let mut connection = connect(database);
        let mut canonical = |name: &TableName| connection.canonical_name(name).unwrap();
        let before = canonical(&TableName::parse("item"));
        create(database, "item", "a text");
        assert_eq!(canonical(&TableName::parse("item")), before);
        assert_eq!(canonical(&before), before);
        assert_ne!(canonical(&TableName::parse("items")), before);
        assert!(connection.table_info(&before).unwrap().is_some());
    });
}

#[test]
fn each_kind_of_value_comes_back_as_it_was_written() {
    let cases = [
        (Kind::Text, "it's \"a\"\t\\N, {é}\n😀"),
        (Kind::Integer, "-9223372036854775808"),
        (Kind::Decimal, "-12345.67"),
        (Kind::Float, "0.1"),
        (Kind::Boolean, "true"),
        (Kind::Date, "1999-12-31"),
        (Kind::Timestamp, "2026-03-29T01:30:00.123456Z"),
    ];
    on_every_backend(|database| {
        let backend = database.address.backend;
        for (kind, text) in cases {
            let column = format!("{} {}", backend.quote("a \"`b"), backend.type_name(kind).to_uppercase());
            let table = create(database, &format!("select \"`{kind}"), &column);
            let value = kind.parse_constant(text).unwrap();
            for &method in InsertMethod::ALL {
                let written = database.transaction(|tx| {
                    tx.insert_method = method;
                    tx.insert(&table, &[0], &[&value, &Value::Null])
                });
                assert_eq!(written.unwrap(), 2);
                let found = database.fetch(&table, &[0], &[&Value::Null, &value], &[0]).unwrap();
                assert_eq!(found.len(), 2, "{kind} by {method}");
                assert!(found.contains(&(1, vec![value.clone()])), "{kind} by {method}: {found:?}");
                database.transaction(|tx| tx.delete(&table, &[0], &[&value, &Value::Null])).unwrap();
            }
        }
    });
}

#[test]
fn null_equals_null_in_a_key() {
    on_every_backend(|database| {
        let table = create(database, "t", "a text, b integer, c text, d text");
        let index = Index { name: "key".into(), columns: vec![0, 1], is_unique: true, is_partial: false };
        let indexes = vec![NewIndex { index, nullable_key: Some(vec![0, 1]) }];
        for statement in
            database.address.backend.define_table(&TableDefinition { table: &table, indexes, stores_unicode: true })
        {
            connect(database).execute_ddl(&statement).unwrap();
        }
        database.transaction(|tx| insert(tx, &table, "x 1 c d  x - c d  - - c d")).unwrap();
        assert!(matches!(database.transaction(|tx| insert(tx, &table, "x - e f")), Err(DbError::Refused(_))));

        let new = Value::from("new");
        let changes = [vec![(2, &new)], vec![(3, &Value::Null)], vec![(2, &new), (3, &new)]];
        let updated = database.transaction(|tx| tx.update(&table, &[0, 1], &cells(&values("x - x 1 y 1")), &changes));
        let deleted = database.transaction(|tx| tx.delete(&table, &[0, 1], &cells(&values("- - - 1"))));
        assert_eq!((updated.unwrap(), deleted.unwrap()), (2, 1));
        assert_eq!(contents(&mut *connect(database), &table), values("x - new d  x 1 c -"));
    });
}

#[test]
fn a_large_batch_keeps_its_order() {
    on_every_backend(|database| {
        let table = create(database, "t", "id ID, n integer UNIQUE");
        let numbers: Vec<Value> = (0..40_001).rev().map(Value::Integer).collect();
        database.transaction(|tx| tx.insert(&table, &[1], &cells(&numbers))).unwrap();
        let found = database.fetch(&table, &[1], &cells(&numbers), &[0]).unwrap();
        assert_eq!(found.len(), numbers.len());
        assert!(found.iter().all(|(position, row)| row[0] == Value::Integer(*position as i64 + 1)));

        let query =
            OrderedQuery { rows: Selection { db_table: &table, conditions: vec![], order: &[1] }, within: None };
        let mut first = Vec::new();
        let mut connection = connect(database);
        let mut take_three = |row| {
            first.push(row);
            first.len() < 3
        };
        connection.read_ordered(&query, &[1], &mut take_three).unwrap();
        assert_eq!((first.concat(), connection.count(&query).unwrap()), (values("0 1 2"), 40_001));
    });
}

#[test]
fn an_insert_tells_its_ids() {
    on_every_backend(|database| {
        let table = create(database, "t", "id ID, n integer");
        assert!(table.columns[0].counts_up);
        let numbers: Vec<Value> = (0..300).rev().map(Value::Integer).collect();
        let ids = database.transaction(|tx| tx.insert_returning(&table, &[1], &cells(&numbers), 0)).unwrap();
        let found = database.fetch(&table, &[0], &cells(&ids), &[1]).unwrap();
        assert_eq!(found.len(), numbers.len());
        assert!(found.iter().all(|(position, row)| row[0] == numbers[*position]));
    });
}

#[test]
fn an_error_blames_a_record_only_if_its_values_caused_it() {
    let cases = [
        ("INSERT INTO t VALUES (1, 1, 1)", true),
        ("INSERT INTO t VALUES (2, NULL, 1)", true),
        ("INSERT INTO t VALUES (2, -1, 1)", true),
        ("INSERT INTO t VALUES (2, 1, 9)", true),
        ("INSERT INTO none VALUES (1)", false),
        ("INSERT INTO t (none) VALUES (1)", false),
        ("UPDATE t SET n = none(n)", false),
        ("INSERT INTO", false),
    ];
    on_every_backend(|database| {
        let table = create(
            database,
            "t",
            "k integer UNIQUE, n integer NOT NULL CHECK (n > 0), up integer, FOREIGN KEY (up) REFERENCES t (k)",
        );
        database.transaction(|tx| insert(tx, &table, "1 1 1")).unwrap();
        for (sql, is_refusal) in cases {
            match database.transaction(|tx| tx.connection.execute(sql)) {
                Err(DbError::Refused(_)) if is_refusal => {}
                Err(DbError::Failed(_)) if !is_refusal => {}
                other => panic!("{sql}: {other:?}"),
            }
        }
        let read_only = database.address.connect(Access::Read).unwrap().execute("DELETE FROM t");
        assert!(matches!(read_only, Err(DbError::Failed(_))), "{read_only:?}");
    });
}

#[test]
fn of_two_transactions_that_wait_for_each_other_one_is_contended() {
    on_every_backend(|database| {
        let table = create(database, "t", "k integer UNIQUE");
        let [mut one, mut other] = [(); 2].map(|()| connect(database));
        one.begin().unwrap();
        if !database.address.capabilities().concurrent_writers {
            return assert!(matches!(other.begin(), Err(DbError::Contended(_))));
        }
        other.begin().unwrap();
        let barrier = Barrier::new(2);
        let write = |mut connection: Box<dyn Connection>, first, second| {
            let mut tx = DbTransaction::new(&mut *connection, None);
            insert(&mut tx, &table, first).unwrap();
            barrier.wait();
            insert(&mut tx, &table, second)
        };
        let results = thread::scope(|scope| {
            [scope.spawn(|| write(one, "1", "2")), scope.spawn(|| write(other, "2", "1"))].map(|it| it.join().unwrap())
        });
        assert!(matches!(results, [Ok(1), Err(DbError::Contended(_))] | [Err(DbError::Contended(_)), Ok(1)]));
    });
}

#[test]
fn a_savepoint_takes_back_its_own_work_and_ddl_leaves_the_transaction_open() {
    on_every_backend(|database| {
        let table = create(database, "t", "k integer UNIQUE");
        let result = database.transaction(|tx| {
            insert(tx, &table, "1")?;
            let refused = tx.savepoint(|tx| {
                tx.savepoint(|tx| insert(tx, &table, "2"))??;
                insert(tx, &table, "3 1")
            })?;
            assert!(matches!(refused, Err(DbError::Refused(_))));
            insert(tx, &table, "4")?;
            assert_eq!(contents(tx.connection, &table), values("1 4"));
            tx.connection.execute_ddl("CREATE TABLE other (k integer)")?;
            Err::<(), _>(DbError::Cancelled)
        });
        assert!(matches!(result, Err(DbError::Cancelled)));
        assert_eq!(contents(&mut *connect(database), &table), []);
    });
}

#[test]
fn a_snapshots_connections_see_one_moment() {
    on_every_backend(|database| {
        let table = create(database, "t", "k integer");
        database.transaction(|tx| insert(tx, &table, "1")).unwrap();
        let connections = database.address.snapshot(3).unwrap();
        database.transaction(|tx| insert(tx, &table, "2")).unwrap();
        for mut connection in connections {
            assert_eq!(contents(&mut *connection, &table), values("1"));
        }
    });
}

diesel::table! {
    claim (k) {
        k -> BigInt,
    }
}

#[test]
fn of_many_claims_of_one_key_one_succeeds() {
    on_every_backend(|database| {
        create(database, "claim", "k bigint PRIMARY KEY");
        let claim = |tx: &mut DbTransaction<'_>| insert_if_absent!(tx.connection, claim::table, claim::k.eq(7));
        let taken_back = database.transaction(|tx| {
            assert_eq!(claim(tx)?, 1);
            Err::<(), _>(DbError::Cancelled)
        });
        assert!(matches!(taken_back, Err(DbError::Cancelled)));
        let barrier = Barrier::new(4);
        let contend = || {
            let own = Database::open(&database.address, Access::Write).unwrap();
            barrier.wait();
            own.write(claim).unwrap()
        };
        let mut counts = thread::scope(|scope| [(); 4].map(|()| scope.spawn(contend)).map(|it| it.join().unwrap()));
        counts.sort_unstable();
        assert_eq!(counts, [0, 0, 0, 1]);
    });
}

#[test]
fn a_key_is_locked_until_its_transaction_ends() {
    on_every_backend(|database| {
        let [mut one, mut other] = [(); 2].map(|()| connect(database));
        one.begin().unwrap();
        assert!(one.try_lock_key(1, 2).unwrap());
        if database.address.capabilities().concurrent_writers {
            other.begin().unwrap();
            assert_eq!([2, 3].map(|member| other.try_lock_key(1, member).unwrap()), [false, true]);
            other.rollback().unwrap();
        }
        one.commit().unwrap();
        other.begin().unwrap();
        assert!(other.try_lock_key(1, 2).unwrap());
    });
}

#[test]
fn the_lock_registry_has_the_living_holders() {
    on_every_backend(|database| {
        database.write(|tx| migrations::migrate(tx.connection)).unwrap();
        let [mut one, mut other] = [(); 2].map(|()| database.address.lock_registry());
        let mut if_alone = |holders: &[String]| match holders {
            [] => Ok(()),
            _ => Err(Error::Precondition(holders.concat())),
        };
        one.enter(1, "one", &[], &mut if_alone).unwrap();
        assert_eq!(other.enter(2, "other", &[], &mut if_alone).unwrap_err().to_string(), "one");
        assert_eq!(other.holders().unwrap(), ["one"]);
        assert_eq!(connect(database).lock_holders().unwrap(), ["one"]);
        assert!(!connect(database).has_lost_locks(1).unwrap());

        assert!(!one.is_cancel_requested(1).unwrap());
        other.request_cancel(1).unwrap();
        assert!(one.is_cancel_requested(1).unwrap());
        drop(one);
        other.enter(2, "other", &[], &mut if_alone).unwrap();
    });
}

#[test]
fn a_listener_hears_of_a_commit() {
    on_every_backend(|database| {
        let table = create(database, "t", "k integer");
        database.write(|tx| migrations::migrate(tx.connection)).unwrap();
        let mut listener = connect(database);
        listener.listen().unwrap();
        let notify = |tx: &mut DbTransaction<'_>| {
            insert(tx, &table, "1")?;
            tx.connection.notify()?;
            assert!(!listener.is_notified()?);
            Ok::<_, DbError>(())
        };
        database.transaction(notify).unwrap();
        // A server sends what it has for a session before the reply to its next statement.
        listener.execute("SELECT 1").unwrap();
        assert_eq!([(); 2].map(|()| listener.is_notified().unwrap()), [true, false]);
    });
}

#[test]
fn migrations_run_once_and_a_later_ledger_is_refused() {
    on_every_backend(|database| {
        assert!(!database.read(migrations::has_ledger).unwrap());
        for _ in 0..2 {
            database.write(|tx| migrations::migrate(tx.connection)).unwrap();
            assert!(database.read(migrations::is_current).unwrap());
        }
        connect(database).execute("INSERT INTO impex_migration VALUES ('9999')").unwrap();
        assert!(matches!(database.read(migrations::has_ledger), Err(DbError::TooNew(_))));
    });
}

#[test]
fn a_scan_of_neighbouring_rows_finds_what_a_search_for_each_does() {
    on_every_backend(|database| {
        let table = create(database, "t", "id ID, code text, part bigint, stock bigint, UNIQUE (code, part)");
        let words = |numbers: &[usize], row: fn(&usize) -> String| numbers.iter().map(row).collect::<String>();
        let stored: Vec<usize> = (0..400).collect();
        database
            .transaction(|tx| {
                tx.insert(&table, &[1, 2, 3], &cells(&values(&words(&stored, |n| format!("c{n} {} {n} ", n % 3)))))
            })
            .unwrap();
        let mut connection = connect(database);
        let moved = "DELETE FROM t WHERE stock IN (101, 117); INSERT INTO t (code, part, stock) VALUES ('c117', 0, -1), ('c118', NULL, -2)";
        connection.execute(moved).unwrap();
        if !database.address.capabilities().concurrent_writers {
            connection.execute("UPDATE t SET code = CAST(code AS blob) WHERE stock = 130").unwrap();
        }
        let mut shuffled: Vec<usize> = (100..200).chain([7, 399, 1000]).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        for wanted in [(100..200).collect(), (100..300).step_by(2).collect(), shuffled] {
            let keys = values(&(words(&wanted, |n| format!("c{n} {} ", n % 3)) + "c118 -"));
            let (mut searched, mut scanned) = (Vec::new(), Vec::new());
            connection.fetch(&table, &[1, 2], &cells(&keys), &[3], &mut |key, row| searched.push((key, row))).unwrap();
            let each = &mut |key, row| scanned.push((key, row));
            connection.fetch_unique(&table, &[1, 2], &cells(&keys), &[3], each).unwrap();
            searched.sort();
            scanned.sort();
            assert!(searched.len() > 95);
            assert_eq!(scanned, searched);
        }
    });
}
