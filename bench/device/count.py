"""count.py LAUNCHES LISTING: counts the instructions that a warp runs for each tile.

LAUNCHES is from `bench_device --part launches`, and LISTING from `cuobjdump -sass`. It runs each
launch's machine code, and fails unless that leaves the bytes that the simulated device left.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from instructions import execute
from warp import ARGUMENTS_AT, THREADS, Instruction, Memory, Thread, Unsupported, read_kernels


def run_warp(code: dict[int, Instruction], arguments: bytes, memory: Memory) -> int:
    """Returns how many instructions the warp has issued. Threads that are behind run first."""
    constants = Memory({0: bytearray(ARGUMENTS_AT) + arguments})
    running = [Thread(lane, constants, memory) for lane in range(THREADS)]
    issued = 0
    while running := [t for t in running if t.next is not None]:
        address = min(t.next for t in running if t.next is not None)
        active = [t for t in running if t.next == address]
        for t in active:
            t.next = address + 16
        execute(code[address], [t for t in active if t.holds(code[address].guard)])
        issued += 1
        if issued > 100_000:
            raise Unsupported("a loop that does not end")
    return issued


def main() -> None:
    kernels = read_kernels(Path(sys.argv[2]).read_text())
    figures = {}
    for launch in json.loads(Path(sys.argv[1]).read_text()):
        name = launch["name"]
        (code,) = (kernels[each] for each in kernels if launch["kernel"] in each)
        memory = Memory(
            {block["address"]: bytearray(block["before"]) for block in launch["memory"]}
        )
        try:
            issued = run_warp(code, bytes(launch["arguments"]), memory)
        except Unsupported as what:
            sys.exit(f"{name}: the interpreter in bench/device cannot run {what}.")
        if any(memory.blocks[each["address"]] != bytes(each["after"]) for each in launch["memory"]):
            sys.exit(f"{name}: the machine code gives other bytes than the simulated device.")
        figures[f"{name}_instructions"] = -(-issued // launch["tiles"])
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
