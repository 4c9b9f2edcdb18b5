"""Prints the peak memory of `penstock schema`, a whole conversion, on files at the stated limits.

python3 benchmarks/parquet/limits.py [PENSTOCK]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain, repeat

COLUMNS = 16_384
MIB = 1 << 20


def joined(count: int, spell: Callable[[int], str]) -> str:
    return ",".join(map(spell, range(count)))


def keys(count: int, value: str = "1") -> str:
    return "{" + joined(count, lambda number: f'"k{number}":{value}') + "}"


def wide() -> Iterable[str]:
    yield joined(COLUMNS, "c{}".format) + "\n"
    yield from repeat(joined(COLUMNS, lambda number: str(number % 100)) + "\n", 1000)


def long_records() -> Iterable[str]:
    """Each has its long value in another column."""
    yield joined(8, "c{}".format) + "\n"
    for column in range(8):
        yield from chain(["a," * column], repeat("x" * MIB, 31), [",a" * (7 - column) + "\n"])


def long_list() -> Iterable[str]:
    """Its first value makes it a list of decimals, the widest type."""
    return chain(['{"l":[18446744073709551616'], repeat(",1" * (MIB // 2), 31), ["]}"])


# Pieces, since a child's peak memory starts at its parent's.
CASES: dict[str, tuple[str, Callable[[], Iterable[str]]]] = {
    "16,384 columns": ("csv", wide),
    "records of 31 MiB": ("csv", long_records),
    "16,384 keys that most records lack": ("json", lambda: [keys(COLUMNS), "{}" * 2000]),
    "16,384 objects": ("json", lambda: [keys(COLUMNS, '{"a":1}')]),
    "4 MiB of names": ("json", lambda: [f'{{"{"x" * 500}":{keys(8000)}}}']),
    "a list of 16 million decimals": ("json", long_list),
    "1.6 GB of names, refused": ("json", lambda: [f'{{"{"x" * 200_000}":{keys(8000)}}}']),
}


def main(penstock: str = "target/release/penstock") -> None:
    print("| input | exit status | peak memory, MiB |\n|---|--:|--:|")
    for name, (extension, pieces) in CASES.items():
        with tempfile.NamedTemporaryFile("w", suffix=f".{extension}") as file:
            file.writelines(pieces())
            file.flush()
            # Or JSON with so many keys would be refused as a mistake.
            flags = ["--records", "."] if extension == "json" else []
            command = [penstock, "schema", file.name, *flags]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        code = os.waitstatus_to_exitcode(status)
        print(f"| {name} | {code} | {usage.ru_maxrss // 1024} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
