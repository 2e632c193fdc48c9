//! What is compared with what, as shell commands.

pub struct Case {
    pub name: String,
    pub own: Side,
    pub against: &'static str,
    pub other: Side,
    /// Prints what must be the same after both.
    pub outcome: &'static str,
}

#[derive(Clone)]
pub struct Side {
    pub prepare: String,
    pub command: String,
    /// The one pass to time, by the report.
    pub pass: Option<usize>,
}

/// A word in a command, what that takes, and the test for it.
pub const NEEDS: [(&str, &str, &str); 9] = [
    ("", "GNU time", "env time -qf %M true"),
    ("sqlite3", "sqlite3", "sqlite3 -version"),
    ("IMPEX_BENCH_PG", "psql and IMPEX_BENCH_PG", r#"psql "${IMPEX_BENCH_PG:?}" -c ''"#),
    (
        "IMPEX_BENCH_MYSQL",
        "mysql and IMPEX_BENCH_MYSQL_PORT",
        r#"mysql -uroot -h127.0.0.1 -P"${IMPEX_BENCH_MYSQL_PORT:?}" -e ''"#,
    ),
    ("pgloader", "pgloader", "pgloader --version"),
    ("xmllint", "xmllint", "xmllint --version"),
    ("python3", "Python", "python3 -V"),
    ("lxml", "Python's lxml", "python3 -c 'import lxml'"),
    ("arrow", "pyarrow and ADBC", "python3 -c 'import pyarrow, adbc_driver_sqlite, adbc_driver_postgresql'"),
];

const PSQL: &str = r#"psql -XAtq -v ON_ERROR_STOP=1 "$IMPEX_BENCH_PG""#;
const ON_PG: &str = r#"--db "$IMPEX_BENCH_PG""#;
const MYSQL: &str = r#"mysql -uroot -h127.0.0.1 -P"$IMPEX_BENCH_MYSQL_PORT" --local-infile -N"#;
const ON_MYSQL: &str = r#"--db "mysql://root@127.0.0.1:$IMPEX_BENCH_MYSQL_PORT/impex_bench""#;
const MYSQL_SUMS: &str = r#"mysql -uroot -h127.0.0.1 -P"$IMPEX_BENCH_MYSQL_PORT" -e 'SELECT count(*), sum(quantity),
    sum(length(summary)), sum(listed) FROM impex_bench.goods'"#;
const ARROW: &str = r#"python3 "$HERE/with_arrow.py" goods.csv"#;
const EMPTY_SQLITE: &str = r#"sqlite3 db < "$HERE/goods.sql""#;
const SQLITE_SUMS: &str = "sqlite3 db 'SELECT count(*), sum(quantity), sum(length(summary)) FROM goods'";
const PG_SUMS: &str =
    r#"psql -XAt "$IMPEX_BENCH_PG" -c 'SELECT count(*), sum(quantity), sum(length(summary)) FROM goods'"#;
const PART_COUNTS: &str =
    "for t in part part_text part_price part_feature; do sqlite3 db \"SELECT count(*) FROM $t\"; done";

fn side(prepare: &str, command: &str) -> Side {
    Side { prepare: prepare.into(), command: command.into(), pass: None }
}

fn case(name: &str, own: &Side, (against, other): (&'static str, &Side), outcome: &'static str) -> Case {
    Case { name: name.into(), own: own.clone(), against, other: other.clone(), outcome }
}

fn impex(pipeline: &str, file: &str, options: &str) -> String {
    let db = if options.contains("--db") { "" } else { "--db db" };
    format!(r#""$IMPEX" run {pipeline} {file} {db} --json --mode {options}"#)
}

fn goods(file: &str, options: &str) -> String {
    impex(r#""$HERE/goods.toml""#, file, options)
}

fn parts(file: &str, options: &str) -> String {
    impex(r#""$HERE/parts.toml""#, file, options)
}

fn export(pipeline: &str, file: &str, db: &str) -> String {
    format!(r#""$IMPEX" export "$HERE/{pipeline}.toml" -o db-export.{file} {db}"#)
}

fn entries(prepare: &str, database: &str) -> Side {
    Side { pass: Some(0), ..side(prepare, &format!(r#"python3 "$HERE/post_entries.py" "$IMPEX" {database}"#)) }
}

fn upsert() -> String {
    let columns = &crate::workloads::GOODS[1..];
    let of = |table: &str| columns.iter().map(|column| format!("{table}{column}")).collect::<Vec<_>>().join(", ");
    let (all, new, old) = (of(""), of("excluded."), of("goods."));
    format!(
        "INSERT INTO goods SELECT * FROM feed WHERE true ON CONFLICT (code) DO UPDATE SET ({all}) = ({new}) \
         WHERE ({old}) IS DISTINCT FROM ({new})"
    )
}

pub fn all() -> Vec<Case> {
    [on_sqlite(), on_postgres(), on_mysql(), documents(), growth()].into_iter().flatten().collect()
}

fn on_sqlite() -> Vec<Case> {
    let (empty, import) = (EMPTY_SQLITE, "sqlite3 db '.import --csv --skip 1 goods.csv goods'");
    let (full, initial) = (&format!("{empty}; {import}"), &side(empty, &goods("goods.csv", "INITIAL")));
    let update = &side(full, &goods("changed.csv", "UPDATE"));
    let staged = format!(
        "sqlite3 db 'PRAGMA cache_size = -65536' 'CREATE TEMP TABLE feed AS SELECT * FROM goods WHERE false' \
         '.import --csv --skip 1 changed.csv feed' '{}'",
        upsert()
    );
    let fresh = |file: &str, options: &str| side(empty, &goods(file, options));
    let mut all = update_variants("sqlite", empty, "", SQLITE_SUMS);
    all.extend([
        case("arrow-sqlite", initial, ("Arrow and ADBC", &side(empty, &format!("{ARROW} db"))), SQLITE_SUMS),
        case("flat-sqlite", initial, ("`sqlite3 .import`", &side(empty, import)), SQLITE_SUMS),
        case("update-sqlite", update, ("staging table and upsert", &side(full, &staged)), SQLITE_SUMS),
        case(
            "history-sqlite",
            initial,
            ("`History=off`", &fresh("goods.csv", "INITIAL --set History=off")),
            SQLITE_SUMS,
        ),
        case("initial", initial, ("IGNORE", &fresh("goods.csv", "IGNORE")), SQLITE_SUMS),
        case("update", update, ("REPLACE", &side(full, &goods("changed.csv", "REPLACE"))), SQLITE_SUMS),
        case("invalid-1%", &fresh("invalid.csv", "INITIAL"), ("a clean file", initial), ""),
        case("refused-1%-sqlite", &fresh("refused.csv", "INITIAL"), ("a clean file", initial), ""),
        case(
            "export-sqlite",
            &side(&format!("{empty}; {}", initial.command), &export("goods", "csv", "--db db")),
            ("the import", initial),
            SQLITE_SUMS,
        ),
        case("entries-sqlite", &entries("true", "db"), ("an empty command", &side("true", "true")), ""),
        case(
            "100-records",
            &side("true", &goods("hundred.csv", "UPDATE")),
            ("an empty command", &side("true", "true")),
            "",
        ),
    ]);
    all
}

/// The update under descriptors that ask for more, each against the plain one.
fn update_variants(database: &str, empty: &str, options: &str, outcome: &'static str) -> Vec<Case> {
    let update = |descriptor: &str| {
        let run = |file, mode| impex(&format!(r#""$HERE/{descriptor}.toml""#), file, &format!("{mode} {options}"));
        side(&format!("{empty}; {}", run("goods.csv", "INITIAL")), &run("changed.csv", "UPDATE"))
    };
    let variant = |name: &str| {
        case(
            &format!("{name}-{database}"),
            &update(&format!("goods-{name}")),
            ("the plain update", &update("goods")),
            outcome,
        )
    };
    ["guarded", "unless-edited", "stored-rule"].map(variant).into()
}

fn empty_postgres() -> String {
    format!(r#"{PSQL} -c 'DROP SCHEMA public CASCADE; CREATE SCHEMA public' -f "$HERE/goods.sql" -c CHECKPOINT"#)
}

fn on_postgres() -> Vec<Case> {
    let empty = &empty_postgres();
    let copy = format!(r"{PSQL} -c '\copy goods FROM goods.csv CSV HEADER'");
    let full = &format!("{empty}; {copy} -c 'VACUUM ANALYZE' -c CHECKPOINT");
    let fresh = |file: &str, options: &str| side(empty, &goods(file, &format!("INITIAL {ON_PG} {options}")));
    let (initial, update) = (&fresh("goods.csv", ""), side(full, &goods("changed.csv", &format!("UPDATE {ON_PG}"))));
    let staged = format!(
        r"{PSQL} -c 'CREATE TEMP TABLE feed (LIKE goods)' -c '\copy feed FROM changed.csv CSV HEADER' -c '{}'",
        upsert()
    );
    let pgloader = r#"pgloader --type csv --with 'skip header = 1' --with "fields terminated by ','" goods.csv "$IMPEX_BENCH_PG?tablename=goods""#;
    let mut all = update_variants("pg", empty, ON_PG, PG_SUMS);
    all.extend([
        case("arrow-pg", initial, ("Arrow and ADBC", &side(empty, &format!(r#"{ARROW} "$IMPEX_BENCH_PG""#))), PG_SUMS),
        case("flat-pg", initial, (r"`psql \copy`", &side(empty, &copy)), PG_SUMS),
        case("update-pg", &update, ("staging table and upsert", &side(full, &staged)), PG_SUMS),
        case("pgloader", initial, ("pgloader", &side(empty, pgloader)), PG_SUMS),
        case("history-pg", initial, ("`History=off`", &fresh("goods.csv", "--set History=off")), PG_SUMS),
        case("two-bulkers", initial, ("one bulker", &fresh("goods.csv", "--set Bulker.NumberThreads=1")), PG_SUMS),
        case("refused-1%-pg", &fresh("refused.csv", ""), ("a clean file", initial), ""),
        case(
            "export-pg",
            &side(&format!("{empty}; {}", initial.command), &export("goods", "csv", ON_PG)),
            ("the import", initial),
            PG_SUMS,
        ),
        case("entries-pg", &entries(empty, r#""$IMPEX_BENCH_PG""#), ("an empty command", &side("true", "true")), ""),
    ]);
    all
}

fn on_mysql() -> Vec<Case> {
    let empty = &format!(r#"{MYSQL} < "$HERE/goods-mysql.sql""#);
    let load = |file: &str, table: &str| {
        format!(
            "LOAD DATA LOCAL INFILE '{file}' INTO TABLE {table} FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY 0x22 \
             IGNORE 1 LINES"
        )
    };
    let run = |sql: &str| format!(r#"{MYSQL} impex_bench -e "{sql}""#);
    let initial = side(empty, &goods("goods.csv", &format!("INITIAL {ON_MYSQL}")));
    let full = &format!("{empty}; {} > /dev/null", initial.command);
    let assignments: Vec<_> =
        crate::workloads::GOODS[1..].iter().map(|column| format!("{column} = feed.{column}")).collect();
    let staged = format!(
        "CREATE TEMPORARY TABLE feed SELECT * FROM goods WHERE false; {}; \
         INSERT INTO goods SELECT * FROM feed ON DUPLICATE KEY UPDATE {}",
        load("changed.csv", "feed"),
        assignments.join(", ")
    );
    let update = side(full, &goods("changed.csv", &format!("UPDATE {ON_MYSQL}")));
    vec![
        case(
            "flat-mysql",
            &initial,
            ("`LOAD DATA LOCAL INFILE`", &side(empty, &run(&load("goods.csv", "goods")))),
            MYSQL_SUMS,
        ),
        case("update-mysql", &update, ("staging table and upsert", &side(full, &run(&staged))), MYSQL_SUMS),
    ]
}

fn documents() -> Vec<Case> {
    let plain = |command: &str| side("true", command);
    let nested = &plain(&parts("parts.xml", "INITIAL"));
    let linked = |pass| Side { pass: Some(pass), ..plain(&impex("products", "linked.xml", "UPDATE")) };
    vec![
        case(
            "nested",
            nested,
            ("a streaming lxml script", &plain(r#"python3 "$HERE/with_lxml.py" parts.xml db"#)),
            PART_COUNTS,
        ),
        case(
            "omit",
            &plain(&parts("parts.xml", "OMIT")),
            ("`xmllint --stream`", &plain("xmllint --stream --noout parts.xml")),
            "",
        ),
        case(
            "schema",
            &plain(&parts("parts.xml", r#"OMIT --source schema="$HERE/parts.xsd""#)),
            ("`xmllint --stream --schema`", &plain(r#"xmllint --stream --noout --schema "$HERE/parts.xsd" parts.xml"#)),
            "",
        ),
        case(
            "history-nested",
            nested,
            ("`History=off`", &plain(&parts("parts.xml", "INITIAL --set History=off"))),
            PART_COUNTS,
        ),
        case(
            "export-nested",
            &side(&nested.command, &export("parts", "xml", "--db db")),
            ("the import", nested),
            PART_COUNTS,
        ),
        case("pies", &plain(&impex("pies", "parts.xml", "INITIAL")), ("the case `nested`", nested), ""),
        case("relations", &linked(1), ("the data pass", &linked(0)), ""),
    ]
}

/// A file against one of a tenth of its size.
fn grown(name: &str, file: &str, side: impl Fn(&str) -> Side) -> Case {
    case(&format!("growth-{name}"), &side(file), ("a tenth of it", &side(&format!("tenth-{file}"))), "")
}

fn growth() -> Vec<Case> {
    let import = |file: &str| side(EMPTY_SQLITE, &format!("sqlite3 db '.import --csv --skip 1 {file} goods'"));
    let mut all = vec![grown("baseline", "goods.csv", import)];
    for (name, empty, db) in [("sqlite", EMPTY_SQLITE, ""), ("pg", &empty_postgres(), ON_PG)] {
        let run = |file: &str, mode: &str| goods(file, &format!("{mode} {db}"));
        all.push(grown(&format!("initial-{name}"), "goods.csv", |file| side(empty, &run(file, "INITIAL"))));
        let later_runs =
            [("update", "UPDATE"), ("delete", "DELETE"), ("dry-run", "REPLACE --dry-run"), ("all-rejected", "INITIAL")];
        for (title, mode) in later_runs {
            let again = |file: &str| side(&format!("{empty}; {}", run(file, "INITIAL")), &run(file, mode));
            all.push(grown(&format!("{title}-{name}"), "goods.csv", again));
        }
    }
    all.push(grown("relations", "linked.xml", |file| side("true", &impex("products", file, "UPDATE"))));
    all
}
