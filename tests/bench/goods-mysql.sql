DROP DATABASE IF EXISTS impex_bench;
CREATE DATABASE impex_bench CHARACTER SET utf8mb4;
CREATE TABLE impex_bench.goods (
    code varchar(32) PRIMARY KEY,
    title varchar(255) NOT NULL,
    summary text,
    maker varchar(64),
    cost decimal(10, 2),
    quantity integer CHECK (quantity >= 0),
    kilos decimal(10, 3),
    listed boolean,
    since date,
    ean varchar(14)
);
