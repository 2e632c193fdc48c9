-- `report` is the run's JSON report, and `job` what it takes to resume it. `holder` is the token of the one process
-- that may commit for it. `history` is `kept`, `off` or `purged`.
CREATE TABLE impex_run (
    id integer PRIMARY KEY AUTOINCREMENT,
    pipeline text NOT NULL,
    unit text NOT NULL,
    status text NOT NULL,
    started text NOT NULL,
    report text NOT NULL,
    job text NOT NULL,
    holder integer NOT NULL,
    history text NOT NULL,
    undoes integer
);

-- A run's checkpoints: what each transaction added to its counts, as JSON, and the numbers of its records, as roaring
-- bitmaps. They go when the run has read all its input.
CREATE TABLE impex_commit (
    run_id integer NOT NULL,
    phase text NOT NULL,
    first_record integer NOT NULL,
    counts text NOT NULL,
    records blob NOT NULL,
    PRIMARY KEY (run_id, phase, first_record)
);

-- History, in the format of src/journal. Pages are in the order of their ids.
CREATE TABLE impex_journal (
    id integer PRIMARY KEY,
    run_id integer NOT NULL,
    page blob NOT NULL
);

CREATE INDEX impex_journal_run ON impex_journal (run_id, id);

-- `record` numbers the run's records in file order, and `position` the problems of one record.
CREATE TABLE impex_problem (
    run_id integer NOT NULL,
    record integer NOT NULL,
    position integer NOT NULL,
    file integer NOT NULL,
    byte_offset integer NOT NULL,
    line integer NOT NULL,
    level text NOT NULL,
    table_name text NOT NULL,
    record_key text NOT NULL,
    field text NOT NULL,
    value text NOT NULL,
    code text NOT NULL,
    reason text NOT NULL,
    PRIMARY KEY (run_id, record, position)
);

-- The records that a run's data pass deleted, until its relation pass is over.
CREATE TABLE impex_deletion (
    run_id integer NOT NULL,
    key_hash integer NOT NULL,
    record integer NOT NULL,
    PRIMARY KEY (run_id, key_hash, record)
);

-- Which columns point at which tables, as pipelines have declared it. Lists of columns are JSON.
CREATE TABLE impex_pointer (
    holder text NOT NULL,
    holder_columns text NOT NULL,
    target text NOT NULL,
    target_columns text NOT NULL,
    kind text NOT NULL,
    PRIMARY KEY (holder, holder_columns, target)
);
