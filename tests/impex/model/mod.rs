//! Random files, thread counts and batch sizes give what a simple model gives, one record at a time.

pub mod files;
mod simple;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{Sandbox, on_both};
use files::{DESCRIPTOR, File};
use simple::Model;

/// Runs a test on seeded cases. `IMPEX_CASES` asks for more of them.
pub fn for_seeded<S: Strategy>(cases: u32, strategy: &S, test: impl Fn(S::Value)) {
    let cases = std::env::var("IMPEX_CASES").map_or(cases, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_time: 10_000,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

/// An empty table that refuses a stock of 13 and, if asked to, a name that another item has.
pub fn prepare(sandbox: &Sandbox, has_unique_names: bool) {
    sandbox.write("p.toml", DESCRIPTOR);
    sandbox.execute(&format!(
        "DROP TABLE IF EXISTS item; DROP TABLE IF EXISTS price; DROP TABLE IF EXISTS link; DROP TABLE IF EXISTS brand;
         CREATE TABLE item (id ID, sku text UNIQUE, name text {}, stock integer CHECK (stock <> 13), brand_id bigint, successor_id bigint)",
        if has_unique_names { "UNIQUE" } else { "" }
    ));
}

/// All that is stored, without ids.
pub fn stored(sandbox: &Sandbox) -> [Vec<String>; 4] {
    [
        "SELECT i.sku, i.name, i.stock, code, CASE WHEN i.successor_id IS NOT NULL THEN coalesce(s.sku, 'lost') END
         FROM item i LEFT JOIN item s ON s.id = i.successor_id LEFT JOIN brand ON brand.id = i.brand_id",
        "SELECT sku, currency, amount FROM price LEFT JOIN item ON item.id = item_id",
        "SELECT i.sku, t.sku FROM link LEFT JOIN item i ON i.id = item_id LEFT JOIN item t ON t.id = target_id",
        "SELECT code FROM brand",
    ]
    .map(|sql| sandbox.rows(sql))
}

#[test]
fn the_result_is_that_of_one_record_at_a_time() {
    on_both(|sandbox| {
        for_seeded(
            25,
            &(any::<bool>(), prop::collection::vec(files::file(), 3)),
            |(has_unique_names, files): (bool, Vec<File>)| {
                prepare(sandbox, has_unique_names);
                let mut model = Model::new(has_unique_names);
                for file in files {
                    let expected = model.run(&file);
                    let dry = sandbox.load(&format!("{} --dry-run", file.options()), &file.xml());
                    let ran = sandbox.load(&file.options(), &file.xml()).is(expected.exit(), &expected.records());
                    assert_eq!(ran.json["relations"]["unresolved"], expected.unresolved);
                    assert_eq!(stored(sandbox), model.stored());
                    for counts in ["records", "relations", "tables"].iter().filter(|_| !expected.needs_database) {
                        assert_eq!(dry.json[counts], ran.json[counts], "the dry run's {counts}");
                    }
                }
            },
        );
    });
}
