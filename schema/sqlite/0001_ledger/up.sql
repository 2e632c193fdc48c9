-- `report` is the run's JSON report; the other columns are there to search by.
CREATE TABLE impex_run (
    id integer PRIMARY KEY AUTOINCREMENT,
    pipeline text NOT NULL,
    unit text NOT NULL,
    status text NOT NULL,
    started text NOT NULL,
    report text NOT NULL
);

-- What one transaction of a run added to its counts, as JSON. These rows go when the run's report is final.
CREATE TABLE impex_commit (
    id integer PRIMARY KEY,
    run_id integer NOT NULL,
    counts text NOT NULL
);

CREATE INDEX impex_commit_run ON impex_commit (run_id);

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
