-- `written` is when a page was added, and `key_filter` a Bloom filter of its records' keys. Each attempt at a run
-- begins with an empty page, which has `resumed_by` if somebody resumed the run.
ALTER TABLE impex_journal ADD COLUMN written text;
ALTER TABLE impex_journal ADD COLUMN key_filter bytea;
ALTER TABLE impex_journal ADD COLUMN resumed_by text;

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
SELECT DISTINCT counts.key, unit
FROM impex_run, CAST(replace(report, E'\\u0000', E'\\u0020') AS json) AS parsed, json_each(parsed -> 'tables') AS counts
WHERE parsed ->> 'dry_run' = 'false'
    AND (counts.value ->> 'inserted', counts.value ->> 'updated', counts.value ->> 'deleted') <> ('0', '0', '0');

-- The tables without a unit that `impex share` has opened to every unit's tokens.
CREATE TABLE impex_share (
    table_name text PRIMARY KEY
);
