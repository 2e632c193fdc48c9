-- The stream of changes: a row for each page of history and each table that has records on it. Pages commit in any
-- order, so a row has no `epoch` until a later transaction publishes it; readers go by epoch, and then by page.
-- A gap stands for changes that history lacks. `relations` is `none`, `only` for a page that just goes on with records
-- of the data pass, and `late` once those records were published before it. An empty table name stands for any.
CREATE TABLE impex_stream (
    run_id bigint NOT NULL,
    page_id bigint NOT NULL,
    table_name text NOT NULL,
    is_gap boolean NOT NULL,
    relations text NOT NULL,
    epoch bigint
);

CREATE INDEX impex_stream_order ON impex_stream (table_name, is_gap, epoch, page_id);
CREATE INDEX impex_stream_epoch ON impex_stream (epoch);
CREATE INDEX impex_stream_run ON impex_stream (run_id, epoch);

INSERT INTO impex_stream SELECT run_id, id, '', false, 'none', 1 FROM impex_journal WHERE length(page) > 4;
