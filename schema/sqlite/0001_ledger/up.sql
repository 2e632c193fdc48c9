-- `report` is the run's JSON report, and `job` what it takes to resume it. `holder` is the token of the one process
-- that may commit for it. `history` is `kept`, `off` or `purged`. Whoever enters a run picks its `ticket`, so
-- that a second attempt finds the first.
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
    undoes integer,
    ticket integer NOT NULL UNIQUE
);
CREATE INDEX impex_run_undoes ON impex_run (undoes);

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

-- What `--param` gave.
CREATE TABLE impex_parameter (
    run_id integer NOT NULL,
    name text NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (run_id, name)
);

-- The queue: a row for each submitted run, until it ends. `claims` are its locks, as JSON, and `commits` how many it
-- had made when its worker last died.
CREATE TABLE impex_job (
    run_id integer PRIMARY KEY,
    priority integer NOT NULL,
    claims text NOT NULL,
    is_claimed boolean NOT NULL,
    is_cancelled boolean NOT NULL,
    crashes integer NOT NULL,
    commits integer NOT NULL
);

-- The parts of a pass that workers share. `holder` is 0 while one is free, and `outcome` is JSON once it has ended.
CREATE TABLE impex_chunk (
    run_id integer NOT NULL,
    number integer NOT NULL,
    pass text NOT NULL,
    file integer NOT NULL,
    holder integer NOT NULL,
    crashes integer NOT NULL,
    outcome text,
    PRIMARY KEY (run_id, number)
);

-- The files of submitted runs. `file` finds their blocks.
CREATE TABLE impex_content (
    run_id integer NOT NULL,
    position integer NOT NULL,
    role text NOT NULL,
    name text NOT NULL,
    size integer NOT NULL,
    file integer NOT NULL,
    PRIMARY KEY (run_id, position)
);

CREATE TABLE impex_block (
    file integer NOT NULL,
    number integer NOT NULL,
    bytes blob NOT NULL,
    PRIMARY KEY (file, number)
);

-- The inbox: entries that are `initial` or in `error`, in the order of `number`. One that `is_blocking` keeps the
-- later ones of its key waiting.
CREATE TABLE impex_entry (
    number integer PRIMARY KEY AUTOINCREMENT,
    unit text NOT NULL,
    id text NOT NULL,
    pipeline text NOT NULL,
    key text NOT NULL,
    mode text NOT NULL,
    data text NOT NULL,
    sender text NOT NULL,
    received text NOT NULL,
    status text NOT NULL,
    finished text,
    error text,
    lane integer NOT NULL,
    is_blocking boolean NOT NULL,
    UNIQUE (id, unit)
);
CREATE INDEX impex_entry_next ON impex_entry (status, pipeline, unit, lane, number);
CREATE INDEX impex_entry_blocking ON impex_entry (pipeline, unit, key) WHERE is_blocking;

-- Entries that are `processed` or `discarded`.
CREATE TABLE impex_entry_archive (
    number integer PRIMARY KEY,
    unit text NOT NULL,
    id text NOT NULL,
    pipeline text NOT NULL,
    key text NOT NULL,
    mode text NOT NULL,
    data text NOT NULL,
    sender text NOT NULL,
    received text NOT NULL,
    status text NOT NULL,
    finished text,
    error text,
    UNIQUE (id, unit)
);

-- Notifications that have yet to be delivered. `message` is JSON, and `due` seconds since 1970.
CREATE TABLE impex_outbox (
    id integer PRIMARY KEY,
    channel text NOT NULL,
    message text NOT NULL,
    attempts integer NOT NULL,
    due integer NOT NULL
);

-- `hash` is the SHA-256 of a secret, here and below. Without a `unit` a token is for all.
CREATE TABLE impex_token (
    name text PRIMARY KEY,
    hash text NOT NULL UNIQUE,
    role text NOT NULL,
    unit text,
    created text NOT NULL
);

CREATE TABLE impex_session (
    hash text PRIMARY KEY,
    token_hash text NOT NULL,
    expires integer NOT NULL
);
