"""Prints linker patterns for the functions in a callgrind file. `nm --print-size` is its input."""

import re
import sys
from collections import defaultdict
from pathlib import Path


def pattern(symbol: str) -> str:
    """The hashes in a name, and the number after it, change from one build to the next."""
    if symbol.startswith("_R"):
        return re.sub(r"Cs\w{9,11}?_", "Cs*_", symbol.partition(".")[0]) + "*"
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol)


def main() -> None:
    called = set(re.findall(r"^c?fn=([^'\n]+)", Path(sys.argv[1]).read_text(), re.MULTILINE))
    rows = [row for row in map(str.split, sys.stdin) if len(row) == 4 and row[2] in "tT"]
    # Identical functions are merged, and the section may be named after any of them.
    warm = {address for address, _, _, symbol in rows if symbol in called}
    hits: dict[str, int] = defaultdict(int)
    cold_bytes: dict[str, int] = defaultdict(int)
    for address, size, _, symbol in rows:
        if address in warm:
            hits[pattern(symbol)] += 1
        else:
            cold_bytes[pattern(symbol)] += int(size, 16)
    # A generic function's pattern takes all its instances along, so the leanest go first.
    for name in sorted(hits, key=lambda name: (cold_bytes[name] // hits[name], name)):
        print(f"*(.text*.{name})")


if __name__ == "__main__":
    main()
