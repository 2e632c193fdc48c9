-- What waits for review, and what became of it: a record by its number in its run, or the whole run as record -1.
-- `origin` is the run that first brought the files. `status` is `pending` until the run has ended, then `waiting`, and
-- at last `approved`, `discarded` or `superseded`. `details` is JSON: what a reviewer is shown. `footprint` says which
-- rows and fields an approval of a record may touch.
CREATE TABLE impex_hold (
    run_id integer NOT NULL,
    record integer NOT NULL,
    pipeline text NOT NULL,
    unit text NOT NULL,
    origin integer NOT NULL,
    status text NOT NULL,
    key_hash integer NOT NULL,
    values_hash integer NOT NULL,
    details text NOT NULL,
    footprint blob NOT NULL,
    decided_by text,
    decided_at text,
    decided_in integer,
    PRIMARY KEY (run_id, record)
);

CREATE INDEX impex_hold_status ON impex_hold (status, key_hash);

-- The fields that an applied run's files had, as JSON.
ALTER TABLE impex_run ADD COLUMN fields text;
