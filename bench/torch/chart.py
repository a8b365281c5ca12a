"""chart.py FIGURES LINK FILE: draws the training loss against the time on that link."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

WINDOW = 8  # The steps over which a point's loss is averaged.


def main() -> None:
    figures: dict[str, Any] = {}
    for line in Path(sys.argv[1]).read_text().splitlines():
        figures |= json.loads(line)
    link = sys.argv[2]
    chart = Figure(figsize=(9, 3.6), layout="constrained")
    for place, name in enumerate(("transformer", "resnet")):
        axes = chart.add_subplot(1, 2, place + 1)
        for key in (each for each in figures if each.startswith(f"quality/{name}/")):
            hook, curve = key.split("/")[2], figures[key]["curve"]
            step = figures[f"speed/{link}/{name}/{hook}"]["step"]
            ends = range(WINDOW, len(curve) + 1)
            means = [sum(curve[end - WINDOW : end]) / WINDOW for end in ends]
            axes.plot([end * step for end in ends], means, label=hook)
        axes.set(title=name, xlabel=f"seconds on two hosts at {link}", ylabel="training loss")
        axes.set_xlim(left=0)
        axes.legend()
    chart.savefig(sys.argv[3], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
