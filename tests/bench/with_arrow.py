"""What goods.toml does, through Arrow and ADBC and without any check: python3 with_arrow.py FILE DATABASE.

The file is held in memory and sorted by key. PostgreSQL gets it over two connections.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow
from pyarrow import csv


def read(file: str, amount: pyarrow.DataType, day: pyarrow.DataType) -> pyarrow.Table:
    columns = {
        "cost": amount,
        "quantity": pyarrow.int32(),
        "kilos": amount,
        "listed": pyarrow.bool_(),
        "since": day,
        "ean": pyarrow.string(),
    }
    return csv.read_csv(file, convert_options=csv.ConvertOptions(column_types=columns)).sort_by("code")


def into_sqlite(file: str, path: str) -> None:
    from adbc_driver_sqlite import dbapi

    goods = read(file, pyarrow.float64(), pyarrow.string())
    with dbapi.connect(path) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("goods", goods, mode="append")
        connection.commit()


def into_postgres(file: str, url: str) -> None:
    from adbc_driver_postgresql import dbapi

    def append(part: pyarrow.Table) -> None:
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("goods", part, mode="append")
            connection.commit()

    goods = read(file, pyarrow.decimal128(12, 3), pyarrow.date32())
    middle = goods.num_rows // 2
    with ThreadPoolExecutor() as threads:
        for appended in [threads.submit(append, part) for part in (goods.slice(0, middle), goods.slice(middle))]:
            appended.result()


if __name__ == "__main__":
    load = into_postgres if sys.argv[2].startswith("postgres") else into_sqlite
    load(*sys.argv[1:])
