"""Reads, joins and writes the CSV files of `scripts/bench study`."""

import csv
import math
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Row(NamedTuple):
    label: str
    hardware: str
    compiler: str
    kokkos: str
    commit: str
    backend: str
    isa: str
    link: str
    operation: str
    stack: str
    bytes: str
    metric: str
    value: str

    @property
    def machine(self) -> tuple[str, ...]:
        return self[:5]

    @property
    def target(self) -> str:
        return f"{self.label}: {self.backend}, {self.isa}"


def group(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _parse(cells: list[str]) -> Row:
    if len(cells) != len(Row._fields):
        raise ValueError(f"it has {len(cells)} cells, not {len(Row._fields)}")
    row = Row(*("".join(c if c.isprintable() else "?" for c in cell) for cell in cells))
    if int(row.bytes) <= 0 or (row.metric != "checksum" and not math.isfinite(float(row.value))):
        raise ValueError("a size is not positive, or a figure is not finite")
    return row


def read(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file)
        try:
            if tuple(next(reader, [])) != Row._fields:
                raise ValueError("this is not the header of a study")
            rows = [_parse(cells) for cells in reader if cells]
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from error
    if not rows:
        raise ValueError(f"{path} has no results")
    return rows


def merge(studies: Iterable[list[Row]]) -> list[Row]:
    """Keeps one copy of a run that comes twice, and numbers other runs that share a label."""
    runs: dict[str, list[Row]] = {}
    for study in studies:
        for machine, rows in group(study, lambda row: row.machine).items():
            figures = [row[1:] for row in rows]
            if any(figures == [row[1:] for row in known] for known in runs.values()):
                continue
            label, number = machine[0], 1
            while label in runs:
                number += 1
                label = f"{machine[0]} ({number})"
            runs[label] = [row._replace(label=label) for row in rows]
    return [row for rows in runs.values() for row in rows]


def write(path: Path, rows: list[Row]) -> None:
    with path.open("x", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *rows])
