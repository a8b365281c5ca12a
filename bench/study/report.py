"""Joins the CSV files of studies, and writes one HTML page that needs no other file."""

import argparse
import base64
import html
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

import charts
import results
from results import Row, group

HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>qcomm study</title>
<style>
body { font: 15px sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% }
table { border-collapse: collapse; display: block; overflow-x: auto }
td, th { padding: .2em .6em; border-bottom: 1px solid #ddd; text-align: left }
.differs { background: #fdd }
</style>
<h1>qcomm study</h1>"""


def table(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        mark = ' class="differs"' if texts[-1] == "DIFFER" else ""
        return f"<tr{mark}>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    return "\n".join(["<table>", cells("th", heads), *(cells("td", x) for x in lines), "</table>"])


def image(figure: Figure, description: str) -> str:
    data = base64.b64encode(charts.svg(figure)).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/svg+xml;base64,{data}">'


def checksums(rows: list[Row]) -> tuple[str, int]:
    """The table, and how many of its lines differ. A link must not change a result either."""
    targets = list(group(rows, lambda row: row.target))
    lines = []
    for (operation, stack, size), case in group(
        rows, lambda row: (row.operation, row.stack, int(row.bytes))
    ).items():
        sums = [
            sorted({row.value.zfill(results.CHECKSUM_DIGITS) for row in case if row.target == name})
            for name in targets
        ]
        verdict = "same" if sum(map(bool, sums)) > 1 else "not compared"
        if len({row.checksum for row in case}) > 1:
            verdict = "DIFFER"
        lines.append(
            [f"{operation} {stack}", charts.size_name(size), *map(" ".join, sums), verdict]
        )
    differing = sum(line[-1] == "DIFFER" for line in lines)
    compared = sum(line[-1] != "not compared" for line in lines)
    summary = f"<p>{differing} of {compared} results that could be compared differ.</p>"
    return summary + table(["call", "size", *targets, "bits"], lines), differing


def page(rows: list[Row]) -> tuple[str, int]:
    metrics = group(rows, lambda row: row.metric)
    parts = [HEAD, table(Row._fields[:5], group(rows, lambda row: row.machine))]
    parts.append("<h2>Speed-up against size and link</h2>")
    parts.append("<p>Two ranks; calls back to back, on one buffer.</p>")
    for target, own in group(metrics.get("speedup", []), lambda row: row.target).items():
        parts.append(image(charts.speedups(own, target), f"Speed-up on {target}"))
    if accuracy := metrics.get("bits", []) + metrics.get("error", []):
        parts.append("<h2>Error against bits</h2><p>One encoding of nearly Gaussian values.</p>")
        parts.append(image(charts.errors(accuracy), "Error against bits"))
    if shares := metrics.get("share_of_copy"):
        parts.append("<h2>Share of memory bandwidth</h2>")
        parts.append("<p>Bytes read and written a second, over those of the backend's copy.</p>")
        parts.append(image(charts.shares(shares), "Share of memory bandwidth"))
    sums, differing = checksums(metrics.get("checksum", []))
    return "\n".join([*parts, "<h2>Checksums</h2>", sums, "</html>\n"]), differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--figures", type=Path, help="gets the lines for scripts/bench --json")
    arguments = parser.parse_args()
    try:
        rows = results.merge(results.read(path) for path in arguments.files)
        text, differing = page(rows)
        results.write(arguments.out / "results.csv", rows)
        (arguments.out / "report.html").write_text(text, encoding="utf-8")
    except (OSError, ValueError) as error:
        sys.exit(f"study: {error}")
    if arguments.figures:
        figures = {"rows": len(rows), "differing_checksums": differing}
        arguments.figures.write_text(json.dumps(figures) + "\n")
    print(f"Wrote {arguments.out / 'report.html'}; {differing} checksums differ.")


if __name__ == "__main__":
    main()
