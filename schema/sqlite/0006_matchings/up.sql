-- The source options that were kept for files with certain headings. `id` is a hash of the pipeline, the unit and the
-- headings. `details` is JSON.
CREATE TABLE impex_matching (
    id integer PRIMARY KEY,
    pipeline text NOT NULL,
    unit text NOT NULL,
    kept text NOT NULL,
    details text NOT NULL
);
