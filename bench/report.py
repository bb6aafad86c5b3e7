"""Writes the table and the chart of docs/performance.md."""

import math
import os
import platform
import re
from html import escape
from pathlib import Path

from measure import Row, duration, output

DOCS = Path(__file__).parent.parent / "docs"
CHARTED = {"warm": 0, "handle": 1, "reopen": 0, "embedded_start": 0, "cold": 0, "stream": 0}


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    engine = output(
        "docker", "info", "--format={{.ServerVersion}} ({{.Driver}}, cgroup v{{.CgroupVersion}})"
    )
    model = processor[1] if processor else platform.machine()
    return (
        f"Measured on {os.cpu_count()} cores of {model} "
        f"with {memory:.0f} GiB, Linux {platform.release().split('-')[0]}, Docker {engine} "
        f"and Python {platform.python_version()}."
    )


def table(rows: list[Row]) -> str:
    lines = ["| work | staybox | beside it | result | target |", "| --- " * 5 + "|"]
    for row in rows:
        target = row.target and f"{row.target}: {'met' if row.met else '**missed**'}"
        lines.append(f"| {row.work} | {row.staybox} | {row.others} | {row.result} | {target} |")
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """Bars of medians, on a logarithmic axis from 0.1 ms to 10 s."""
    left, decade, parts, y = 170, 105, [], 10

    def x(seconds: float) -> float:
        return left + max(0.0, math.log10(seconds) + 4) * decade

    def text(at: float, words: str, style: str = "") -> str:
        return f'<text x="{at:.0f}" y="{y + 12}" {style}>{escape(words.replace("`", ""))}</text>'

    for row in rows:
        parts.append(text(10, row.work, 'font-weight="bold"'))
        for name, seconds in sorted((row.bars or {}).items(), key=lambda bar: bar[1]):
            y += 19
            colour = {"staybox": "#0969da", "host": "#d0d7de"}.get(name, "#8c959f")
            width = round(x(seconds) - left)
            parts.append(f'<rect x="{left}" y="{y}" width="{width}" height="15" fill="{colour}"/>')
            parts += [
                text(left - 8, name, 'text-anchor="end"'),
                text(x(seconds) + 6, duration(seconds)),
            ]
        y += 30
    parts.append(text(left, "Medians on a logarithmic scale; shorter is better.", 'fill="#59636e"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y + 24}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def write(results: dict[str, list[Row]], measured_on: str) -> None:
    page = DOCS / "performance.md"
    start, end = "<!-- written by scripts/bench -->", "<!-- end -->"
    before, rest = page.read_text().split(start)
    figures = table([row for rows in results.values() for row in rows])
    page.write_text(f"{before}{start}\n{measured_on}\n\n{figures}\n{end}{rest.split(end)[1]}")
    (DOCS / "performance.svg").write_text(
        chart([results[name][index] for name, index in CHARTED.items()])
    )
