"""One warp of an NVIDIA GPU, as far as the tile kernels need it: registers, memory and branches."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass, field

WORD = 0xFFFFFFFF
THREADS = 32
ARGUMENTS_AT = 0x210  # In constant bank 0, on sm_90.


class Unsupported(Exception):
    """The machine code does something that this interpreter does not know."""


@dataclass(frozen=True)
class Instruction:
    guard: str
    name: str
    modifiers: list[str]
    operands: list[str]


def read_kernels(listing: str) -> dict[str, dict[int, Instruction]]:
    """Each kernel in the output of `cuobjdump -sass`, by its mangled name and then by address."""
    kernels = {}
    for part in listing.split("Function : ")[1:]:
        code = {}
        for address, guard, opcode, rest in re.findall(
            r"^\s*/\*([0-9a-f]+)\*/\s+(?:@(\S+) )?([A-Z][\w.]*)([^;]*);", part, re.MULTILINE
        ):
            name, *modifiers = opcode.split(".")
            operands = [each.strip().replace(".reuse", "") for each in rest.split(",")]
            code[int(address, 16)] = Instruction(guard or "PT", name, modifiers, operands)
        kernels[part.split()[0]] = code
    return kernels


def signed(word: int) -> int:
    return word - (word >> 31 << 32)


def as_float(word: int) -> float:
    return float(struct.unpack("<f", struct.pack("<I", word))[0])


def as_word(number: float) -> int:
    """The bits of the nearest float."""
    try:
        return int(struct.unpack("<I", struct.pack("<f", number))[0])
    except OverflowError:
        return as_word(math.copysign(math.inf, number))


class Memory:
    """Blocks of bytes, by their addresses."""

    def __init__(self, blocks: dict[int, bytearray]) -> None:
        self.blocks = blocks

    def at(self, address: int, size: int) -> memoryview:
        for start, block in self.blocks.items():
            if start <= address and address + size <= start + len(block) and address % size == 0:
                return memoryview(block)[address - start : address - start + size]
        raise Unsupported(f"an access of {size} bytes at {address:#x} is outside the buffers")


@dataclass
class Thread:
    """It has a copy of the registers that a warp shares, too."""

    lane: int
    constants: Memory
    memory: Memory
    registers: dict[str, int] = field(default_factory=dict)
    next: int | None = 0

    def word(self, operand: str, part: int = 0) -> int:
        """The operand's bits; a `part` above 0 is a later word of a wide one."""
        if operand in ("RZ", "URZ", "SRZ"):
            return 0
        if match := re.fullmatch(r"(U?R)(\d+)(\.64)?", operand):
            return self.registers.get(f"{match[1]}{int(match[2]) + part}", 0)
        if match := re.fullmatch(r"c\[0x0\]\[(\w+)\]", operand):
            address = int(match[1], 16) + 4 * part
            word = int.from_bytes(self.constants.at(address - address % 4, 4), "little")
            return word >> 8 * (address % 4)
        if re.fullmatch(r"-?0x[0-9a-f]+", operand):
            return int(operand, 16) >> 32 * part & WORD
        if operand[0] == "~":
            return self.word(operand[1:], part) ^ WORD
        if operand[0] == "-":
            return -self.word(operand[1:]) & WORD
        raise Unsupported(f"the operand {operand}")

    def wide(self, operand: str) -> int:
        return self.word(operand) | self.word(operand, 1) << 32

    def term(self, operand: str) -> int:
        """Like `word`, but a negation keeps its carry."""
        if operand[0] == "-" and not operand.startswith("-0x"):
            return (self.word(operand[1:]) ^ WORD) + 1
        return self.word(operand)

    def number(self, operand: str) -> float:
        if operand[0] == "-":
            return -self.number(operand[1:])
        if operand[0] == "|":
            return abs(self.number(operand.strip("|")))
        if operand[0] in "+0123456789":
            return float(operand.replace("QNAN", "nan"))
        return as_float(self.word(operand))

    def holds(self, predicate: str) -> bool:
        if predicate[0] == "!":
            return not self.holds(predicate[1:])
        return predicate in ("PT", "UPT") or self.registers.get(predicate, 0) != 0

    def set(self, register: str, value: int, words: int = 1) -> None:
        if match := re.fullmatch(r"(U?R)(\d+)", register):
            for part in range(words):
                self.registers[f"{match[1]}{int(match[2]) + part}"] = value >> 32 * part & WORD
        else:
            self.registers[register] = value

    def address(self, operand: str) -> int:
        match = re.fullmatch(r"(?:desc\[\w+\])?\[(R\d+)\.64(?:\+(-?0x[0-9a-f]+))?\]", operand)
        if not match:
            raise Unsupported(f"the address {operand}")
        return self.wide(match[1]) + int(match[2] or "0", 16)
