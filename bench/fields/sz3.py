"""sz3.py FOLDER FIGURES CHART: measures SZ3 on the fields there, and draws error against bits."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pysz import sz, szConfig, szErrorBoundMode

BOUNDS = [10 ** (-1 - step / 2) for step in range(9)]
KEYS = [f"ratio_1e-{digits}" for digits in (2, 3, 4)]
KEYS += ["compress_bytes_per_second", "decompress_bytes_per_second"]


def read_field(file: Path) -> tuple[str, Any]:
    name, extents = file.stem.rsplit("_", 1)
    values = np.fromfile(file, "<f4" if file.suffix == ".f32" else "<f8")
    # SZ3 takes up to four dimensions.
    return name, values.reshape([-1, *map(int, extents.split("x")[1:][-3:])])


def compress(field: Any, bound: float) -> Any:
    config = szConfig()
    config.errorBoundMode = szErrorBoundMode.REL
    config.relErrorBound = bound
    return sz.compress(field, config)[0]


def decompress(field: Any, stream: Any) -> Any:
    return sz.decompress(stream, field.dtype.type, field.shape)[0]


def seconds_of(work: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def table_row(field: Any) -> list[float]:
    stream = compress(field, 1e-3)
    return [
        *(field.nbytes / len(compress(field, bound)) for bound in (1e-2, 1e-3, 1e-4)),
        field.nbytes / seconds_of(lambda: compress(field, 1e-3)),
        field.nbytes / seconds_of(lambda: decompress(field, stream)),
    ]


def curve(field: Any) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {"bits": [], "psnr": []}
    for bound in BOUNDS:
        stream = compress(field, bound)
        errors = decompress(field, stream).astype(float) - field
        found["bits"].append(8 * len(stream) / field.size)
        found["psnr"].append(float(10 * np.log10(float(np.ptp(field)) ** 2 / np.mean(errors**2))))
    return found


def draw(figures: dict[str, Any], names: list[str], file: str) -> None:
    rows = (len(names) + 3) // 4
    chart = Figure(figsize=(12, 2.9 * rows), layout="constrained")
    for place, name in enumerate(names):
        axes = chart.add_subplot(rows, 4, place + 1)
        for codec in ("smallest", "compact", "fast", "SZ3", "zfp"):
            if (bits := figures.get(f"curves/{name}/{codec}/bits")) is not None:
                axes.plot(bits, figures[f"curves/{name}/{codec}/psnr"], label=codec)
        axes.set(xlabel="bits a value", ylabel="PSNR, dB")
        axes.set_title(name, parse_math=False)
        axes.set_xscale("log" if name == "smooth" else "linear")
    chart.axes[0].legend()
    chart.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    fields = dict(map(read_field, sorted(Path(sys.argv[1]).iterdir())))
    rows = {name: table_row(field) for name, field in fields.items()}
    ordinary = [row for name, row in rows.items() if name != "smooth"]
    if ordinary:
        rows["geometric-mean"] = list(map(statistics.geometric_mean, zip(*ordinary, strict=True)))
    print(f"\n{'Streams: SZ3':24}  at 1e-2  at 1e-3  at 1e-4    compress  decompress")
    own: dict[str, Any] = {}
    for name, row in rows.items():
        ratios = "".join(f"{ratio:9.2f}" for ratio in row[:3])
        print(f"  {name:22}{ratios}" + "".join(f"{rate / 1e9:7.3f} GB/s" for rate in row[3:]))
        own[f"streams/SZ3/{name}"] = dict(zip(KEYS, row, strict=True))
    for name, field in fields.items():
        own |= {f"curves/{name}/SZ3/{key}": each for key, each in curve(field).items()}
    with Path(sys.argv[2]).open("a") as file:
        print(json.dumps(own), file=file)
    figures: dict[str, Any] = {}
    for line in Path(sys.argv[2]).read_text().splitlines():
        figures |= json.loads(line)
    draw(figures, list(fields), sys.argv[3])


if __name__ == "__main__":
    main()
