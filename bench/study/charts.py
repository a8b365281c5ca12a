"""The study's charts, as SVG."""

import io
import textwrap

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from results import Row, group

# Labels are text, also with dollar signs. The salt makes equal charts equal files.
matplotlib.rcParams.update(
    {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "qcomm", "font.size": 9}
)
matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})


def svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def size_name(size: int) -> str:
    return next(
        f"{size // unit} {name}"
        for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B"))
        if size % unit == 0
    )


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, height), layout="constrained")
    return figure, list(figure.subplots(1, count, sharey=True, squeeze=False)[0])


def _log_y(axes: Axes, ticks: list[float]) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_ylim(low, high)
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y", alpha=0.3)


def speedups(rows: list[Row], title: str) -> Figure:
    """A panel for each link, and a line for each collective and stack."""
    links = group(rows, lambda row: row.link)
    names = list(group(rows, lambda row: (row.operation, row.stack)))
    figure, panels = _panels(len(links), 3.2)
    legend = {}
    for axes, (link, on_link) in zip(panels, links.items(), strict=True):
        for name, line in group(on_link, lambda row: (row.operation, row.stack)).items():
            points = sorted((int(row.bytes), float(row.value)) for row in line)
            (legend[" ".join(name)],) = axes.plot(
                [size for size, _ in points],
                [speedup for _, speedup in points],
                "o-" if name[0] == "allreduce" else ".:",
                color=f"C{names.index(name)}",
            )
        sizes = sorted({int(row.bytes) for row in on_link})
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes, [size_name(size).replace(" ", "\n") for size in sizes])
        axes.axhline(1, color="gray", linewidth=1)
        axes.set_title("shared memory" if link == "shm" else link)
    _log_y(panels[0], [2.0**power for power in range(-8, 8)])
    for axes in panels:
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("speed-up over MPI")
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False)
    figure.suptitle(title)
    return figure


def errors(rows: list[Row]) -> Figure:
    """A line for each family of compressors. Where targets agree, their points coincide."""
    figure, (axes,) = _panels(1, 3.6)
    families = group(rows, lambda row: row.stack.split("(")[0])
    for marker, family in zip("osx^vD+*" * len(families), families.values(), strict=False):
        points = set()
        for pair in group(family, lambda row: (row.target, row.stack)).values():
            figures = {row.metric: float(row.value) for row in pair}
            if len(figures) == 2:
                points.add((figures["bits"], figures["error"]))
        axes.plot([x for x, _ in sorted(points)], [y for _, y in sorted(points)], marker=marker)
    _log_y(axes, [10.0**power for power in range(-8, 2)])
    axes.set(xlabel="bits a value", ylabel="RMS error over RMS value")
    figure.legend(axes.lines, families.keys(), loc="outside right center", frameon=False)
    return figure


def shares(rows: list[Row]) -> Figure:
    """A panel for each operation, and for each target a bar for each codec."""
    operations = group(rows, lambda row: row.operation)
    targets = list(group(rows, lambda row: row.target))
    stacks = list(group(rows, lambda row: row.stack))
    figure, panels = _panels(len(operations), 1 + 0.8 * len(targets))
    legend = {}
    for axes, (operation, bars) in zip(panels, operations.items(), strict=True):
        for row in bars:
            index = stacks.index(row.stack)
            place = targets.index(row.target) + 0.8 * ((index + 0.5) / len(stacks) - 0.5)
            drawn = axes.barh(place, float(row.value), 0.8 / len(stacks), color=f"C{index}")
            legend[row.stack] = drawn.patches[0]
        axes.axvline(1, color="gray", linewidth=1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_title(operation)
    panels[0].set_yticks(range(len(targets)), [textwrap.fill(name, 30) for name in targets])
    panels[0].invert_yaxis()
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False)
    return figure
