"""Posts orders to a worker in posts of 100, and prints the seconds until the last one is processed."""

import http.client
import json
import subprocess
import sys
import time

ENTRIES = 100_000
KEYS = 1_000


def order(number: int) -> dict[str, object]:
    key = f"order-{number % KEYS}"
    lines = [{"sku": f"S{line}", "quantity": 1 + number % 7, "unit_price": 9.95} for line in range(2)]
    return {"id": number, "type": "orders", "key": key, "data": {"number": key, "status": str(number), "lines": lines}}


def main(impex: str, database: str) -> None:
    bodies = [json.dumps([order(first + n) for n in range(100)]) for first in range(0, ENTRIES, 100)]
    token = subprocess.check_output([impex, "token", "add", "bench", "--role", "operator", "--db", database], text=True)
    serve = [impex, "serve", "--listen", "127.0.0.1:0", "--db", database]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as worker:
        assert worker.stderr
        connection = http.client.HTTPConnection(worker.stderr.readline().split("://")[1].strip())

        def ask(method: str, path: str, status: int, body: str = "") -> bytes:
            connection.request(method, path, body.encode(), {"Authorization": f"Bearer {token.strip()}"})
            response = connection.getresponse()
            assert response.status == status, response.read()
            return response.read()

        try:
            started = time.monotonic()
            for body in bodies:
                ask("POST", "/api/entries", 202, body)
            while json.loads(ask("GET", "/api/entries?status=initial&limit=1", 200))["entries"]:
                time.sleep(0.1)
            seconds = time.monotonic() - started
            assert not json.loads(ask("GET", "/api/entries?status=error", 200))["entries"]
        finally:
            worker.terminate()
    print(json.dumps({"passes": [{"seconds": seconds}]}))


main(*sys.argv[1:])
