"""A month of daily exports that drift as real ones do, and the facts that their table must show."""

import csv
import gzip
import io
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

Row = dict[str, Any]


@dataclass
class Month:
    files: dict[str, bytes] = field(default_factory=dict)
    rows: dict[str, list[Row]] = field(default_factory=dict)

    def facts(self, names: set[str] | None = None) -> Row:
        """The facts of all the files, or of those named."""
        chosen = [rows for name, rows in self.rows.items() if names is None or name in names]
        return facts([row for rows in chosen for row in rows])


def facts(rows: list[Row]) -> Row:
    """Counts and sums. Prices are whole quarters, so a sum is exact in any order."""

    def values(name: str, within: list[Row] = rows) -> list[Any]:
        return [row[name] for row in within if row.get(name) is not None]

    devices = values("device")
    return {
        "rows by day": Counter(str(day)[:10] for day in values("day")),
        "id": sum(int(value) for value in values("id")),
        "price": sum(values("price")),
        "coupon": sum(values("coupon")),
        "tax": sum(values("tax")),
        "gifts": sum(values("gift")),
        "zips": Counter(values("zip")),
        "sizes": Counter(values("size")),
        "seen": Counter(values("seen")),
        "systems": Counter(values("os", devices)),
        "batteries": sum(values("battery", devices)),
        "scores": sum(sum(scores) for scores in values("scores")),
    }


def order(day: int, number: int, chance: random.Random) -> Row:
    row = {
        "id": day * 1000 + number,
        # Every price is whole on two days in three.
        "price": chance.randrange(400) / 4 if day % 3 == 0 else chance.randrange(100),
        "zip": "02134" if (day, number) == (17, 3) else chance.choice(["10001", "94103"]),
        "size": "one size" if (day, number) == (26, 5) else chance.choice(["7.50", "8"]),
        "coupon": chance.randrange(5) if day > 8 and number % 2 else None,
    }
    if day >= 12:
        row["tax"] = chance.randrange(40) / 4
    if day < 20:
        row["gift"] = chance.random() < 0.3
    if (day, number) == (29, 0):
        row["id"] = 2**64
    return row


def event(day: int, number: int, chance: random.Random) -> Row:
    device: Row = {"os": chance.choice(["android", "ios"])} if day > 4 else {}
    if day > 14:
        device["battery"] = chance.randrange(100)
    score = chance.randrange(20) / 2 if day > 22 else chance.randrange(10)
    return {
        "id": day * 1000 + 500 + number,
        "price": chance.randrange(100),
        "seen": f"2026-01-{day:02}T10:00:00.{123456789 if day == 24 else 500}Z",
        "device": device,
        "scores": [score] * (number % 3) if day > 2 else [],
    }


def as_csv(day: int, rows: list[Row]) -> bytes:
    names = sorted(rows[0], reverse=day % 2 == 0)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="|" if day % 7 == 0 else ",")
    writer.writerow(names)
    writer.writerows([row[name] for name in names] for row in rows)
    return text.getvalue().encode("utf-8-sig" if day % 5 == 0 else "utf-8")


def month() -> Month:
    result, chance = Month(), random.Random(1)
    for day in range(1, 32):
        date = f"2026-01-{day:02}"
        orders = [order(day, number, chance) for number in range(20 + day)]
        events = [event(day, number, chance) for number in range(10 + day)]
        lines = "".join(json.dumps(row) + "\n" for row in events).encode()
        for name, rows, content in [
            ("orders.csv", orders, as_csv(day, orders)) if day != 10 else ("orders.csv", [], b""),
            ("app/events.jsonl.gz", events, gzip.compress(lines, mtime=0)),
        ]:
            result.files[f"day={date}/{name}"] = content
            result.rows[f"day={date}/{name}"] = [row | {"day": date} for row in rows]
    return result
