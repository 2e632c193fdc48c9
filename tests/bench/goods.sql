CREATE TABLE goods (
    code text PRIMARY KEY,
    title text NOT NULL,
    summary text,
    maker text,
    cost numeric,
    quantity integer CHECK (quantity >= 0),
    kilos numeric,
    listed boolean,
    since date,
    ean text
);
