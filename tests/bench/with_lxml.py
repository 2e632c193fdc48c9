"""What parts.toml does, as a script that streams: python3 with_lxml.py FILE DATABASE."""

import sqlite3
import sys

from lxml import etree

TABLES = """
CREATE TABLE part (id integer PRIMARY KEY, maker text, number text, gtin text, UNIQUE (maker, number));
CREATE TABLE part_text (part_id integer, purpose text, language text, wording text, UNIQUE (part_id, purpose, language));
CREATE TABLE part_price (part_id integer, level text, currency text, price numeric, UNIQUE (part_id, level, currency));
CREATE TABLE part_feature (part_id integer, feature text, wording text, UNIQUE (part_id, feature));
"""


def store(item: etree._Element, cursor: sqlite3.Cursor) -> None:
    own = [item.findtext(name) for name in ("BrandAAIAID", "PartNumber", "ItemLevelGTIN")]
    part = cursor.execute("INSERT INTO part VALUES (NULL, ?, ?, ?)", own).lastrowid
    cursor.executemany(
        "INSERT INTO part_text VALUES (?, ?, ?, ?)",
        ((part, e.get("DescriptionCode"), e.get("LanguageCode"), e.text) for e in item.iter("Description")),
    )
    cursor.executemany(
        "INSERT INTO part_price VALUES (?, ?, ?, ?)",
        ((part, e.get("PriceType"), e.findtext("CurrencyCode"), e.findtext("Price")) for e in item.iter("Pricing")),
    )
    cursor.executemany(
        "INSERT INTO part_feature VALUES (?, ?, ?)",
        ((part, e.get("AttributeID"), e.text) for e in item.iter("ProductAttribute")),
    )


def main(file: str, database: str) -> None:
    with sqlite3.connect(database) as connection:
        cursor = connection.executescript(TABLES)
        for _, item in etree.iterparse(file, tag="Item"):
            store(item, cursor)
            item.clear()
            if (earlier := item.getprevious()) is not None:
                item.getparent().remove(earlier)


if __name__ == "__main__":
    main(*sys.argv[1:])
