-- Where each feed stands, as JSON.
CREATE TABLE impex_feed (
    name text PRIMARY KEY,
    state text NOT NULL
);

-- What a feed's step has last taken under each name. `step`, `name` and `content` are hashes, and `version` is what the
-- server said of the file.
CREATE TABLE impex_feed_file (
    feed text NOT NULL,
    step integer NOT NULL,
    name integer NOT NULL,
    content integer NOT NULL,
    version text,
    PRIMARY KEY (feed, step, name)
);
