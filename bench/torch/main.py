"""One part of `scripts/bench torch`, on ranks that Open MPI has started."""

import argparse
import contextlib
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist

from activations import activations
from errors import errors
from training import quality, speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["errors", "quality", "speed", "activations"])
    parser.add_argument("--figures", type=Path, required=True)
    parser.add_argument("--link", default="shm")
    parser.add_argument("--models", nargs="+", default=[])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{each}"]) for each in ("RANK", "SIZE"))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if options.link == "shm" else "wire0"
    torch.set_num_threads(1)
    meeting = f"file://{options.figures.absolute()}.{options.part}.{options.link}"
    dist.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    with contextlib.redirect_stdout(None) if rank != 0 else contextlib.nullcontext():
        if options.part == "errors":
            figures = errors(options.models)
        elif options.part == "speed":
            figures = speed(options.link, options.rounds)
        else:
            figures = (quality if options.part == "quality" else activations)(options.seeds)
    if rank == 0:
        with options.figures.open("a") as file:
            print(json.dumps(figures), file=file)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
