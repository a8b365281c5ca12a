"""Reads, joins and writes the CSV files of `scripts/bench study`."""

import csv
import math
import re
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)

CHECKSUM_DIGITS = 8
HEADER_WITHIN = 50  # Lines, since a title may stand above it.
# Apostrophes in front count too, so that taking one off always undoes adding one.
FORMULA = re.compile(r"['\s]*[-=+@]")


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

    @property
    def checksum(self) -> Decimal | str:
        """For comparing. A spreadsheet saves 00123450 as 123450, and 12345e01 too."""
        is_number = re.fullmatch("[0-9]+(e[0-9]{1,6})?", self.value)
        return Decimal(self.value) if is_number else self.value.zfill(CHECKSUM_DIGITS)


def group(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return "'" + cell if FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    cell = "".join(c if c.isprintable() else "?" for c in cell.strip())
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def _whole(cell: str) -> str:
    """Three zeros after the mark could be a group of thousands, so they stay."""
    return re.sub(r"^([0-9]+)[.,]00?$", r"\1", cell)


def _size(cell: str) -> str:
    """An exponent will do if no digit was rounded away, as in 1.6384E+04."""
    short = re.fullmatch(r"([1-9])[.,]([0-9]+)[eE]\+?([0-9]{1,2})", cell)
    if short and len(short[2]) >= int(short[3]) and not short[2][int(short[3]) :].strip("0"):
        return short[1] + short[2][: int(short[3])]
    if not re.fullmatch("0*[1-9][0-9]*", _whole(cell)):
        raise ValueError(f"the column bytes has {cell!r}; give a size with all digits, like 16384")
    return _whole(cell).lstrip("0")


def _checksum(cell: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]+", _whole(cell)):
        raise ValueError(
            f"the column value has the checksum {cell!r}, which is not hexadecimal. If a "
            "spreadsheet made a number of it, use the original file, or import the column as text"
        )
    return _whole(cell).lower()


def _figure(cell: str, decimal_mark: str) -> str:
    plain = cell.replace(decimal_mark, ".")
    number = re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", plain)
    if not number or not math.isfinite(float(plain)):
        raise ValueError(
            f"the column value has {cell!r}; give a finite number, like 1234{decimal_mark}5"
        )
    return plain


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The index, the separator and the names of the line that names most of the columns."""
    candidates = [
        (index, separator, _names(next(csv.reader([line], delimiter=separator), [])))
        for index, line in enumerate(lines[:HEADER_WITHIN] or [""])
        for separator in ",;\t"
    ]
    return max(candidates, key=lambda found: len(set(found[2]) & set(Row._fields)))


def _check_header(names: list[str]) -> None:
    if missing := [field for field in Row._fields if field not in names]:
        raise ValueError(f"this is not the header of a study: it lacks {', '.join(missing)}")
    if repeated := [field for field in Row._fields if names.count(field) > 1]:
        raise ValueError(f"the header has more than one column {', '.join(repeated)}")


def _select(cells: list[str], names: list[str]) -> Row:
    places = [names.index(field) for field in Row._fields]
    if len(cells) <= max(places) or any(cell.strip() for cell in cells[len(names) :]):
        raise ValueError(f"it has {len(cells)} cells, and the header has {len(names)}")
    return Row(*(_from_text(cells[place]) for place in places))


def _parse(row: Row, decimal_mark: str) -> Row:
    value = _checksum(row.value) if row.metric == "checksum" else _figure(row.value, decimal_mark)
    return row._replace(bytes=_size(row.bytes), value=value)


def _rows(lines: list[str]) -> list[Row]:
    start, separator, names = _find_header(lines)
    reader = csv.reader(lines[start + 1 :], delimiter=separator)
    number = start + 1
    try:
        _check_header(names)
        found = {}
        for cells in reader:
            number = start + 1 + reader.line_num
            if any(cell.strip() for cell in cells) and _names(cells) != names:
                found[number] = _select(cells, names)
        # Beside decimal points, or commas between cells, a comma would mark thousands.
        has_points = separator == "," or any("." in row.value for row in found.values())
        for number, row in found.items():
            found[number] = _parse(row, "." if has_points else ",")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {number}: {error}") from error
    return list(found.values())


def read(path: Path) -> list[Row]:
    """Finds the columns by name, so that a file which a spreadsheet has saved reads the same."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = _rows(list(file))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not in UTF-8; save it as CSV UTF-8") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}, {error}") from error
    if not rows:
        raise ValueError(f"{path} has no results")
    return rows


def _same_run(first: list[Row], second: list[Row]) -> bool:
    """A spreadsheet may have sorted the rows, and rounded the figures' last digits."""

    def same(a: Row, b: Row) -> bool:
        if a[1:-1] != b[1:-1]:
            return False
        if a.metric == "checksum":
            return a.checksum == b.checksum
        return math.isclose(float(a.value), float(b.value), rel_tol=1e-5)

    ordered = (sorted(run, key=lambda row: row[1:-1]) for run in (first, second))
    return len(first) == len(second) and all(map(same, *ordered))


def merge(studies: Iterable[list[Row]]) -> list[Row]:
    """Keeps one copy of a run that comes twice, and numbers other runs that share a label."""
    runs: dict[str, list[Row]] = {}
    for study in studies:
        for machine, rows in group(study, lambda row: row.machine).items():
            if any(_same_run(rows, known) for known in runs.values()):
                continue
            label, number = machine[0], 1
            while label in runs:
                number += 1
                label = f"{machine[0]} ({number})"
            runs[label] = [row._replace(label=label) for row in rows]
    return [row for rows in runs.values() for row in rows]


def write(path: Path, rows: list[Row]) -> None:
    with path.open("x", newline="", encoding="utf-8") as file:
        lines = ([*map(_as_text, row[:-1]), row.value] for row in rows)
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *lines])
