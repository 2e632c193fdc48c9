-- `written` is when a page was added, and `key_filter` a Bloom filter of its records' keys. Each attempt at a run
-- begins with an empty page, which has `resumed_by` if somebody resumed the run.
ALTER TABLE impex_journal ADD COLUMN written text;
ALTER TABLE impex_journal ADD COLUMN key_filter blob;
ALTER TABLE impex_journal ADD COLUMN resumed_by text;

-- A search reads the filters without the pages.
CREATE INDEX impex_journal_filter ON impex_journal (id, key_filter);

CREATE INDEX impex_job_next ON impex_job (is_claimed, priority DESC, run_id);

-- An entry `is_confined` to its unit if the token of one unit has posted or corrected it.
ALTER TABLE impex_entry ADD COLUMN is_confined boolean NOT NULL DEFAULT false;
UPDATE impex_entry SET is_confined = true WHERE sender IN (SELECT name FROM impex_token WHERE unit IS NOT NULL);

-- The units that have loaded each table.
CREATE TABLE impex_writer (
    table_name text NOT NULL,
    unit text NOT NULL,
    PRIMARY KEY (table_name, unit)
);

INSERT INTO impex_writer
SELECT DISTINCT counts.key, unit FROM impex_run, json_each(report, '$.tables') AS counts
WHERE NOT report ->> 'dry_run'
    AND (counts.value ->> 'inserted') + (counts.value ->> 'updated') + (counts.value ->> 'deleted') > 0;

-- The tables without a unit that `impex share` has opened to every unit's tokens.
CREATE TABLE impex_share (
    table_name text PRIMARY KEY
);
