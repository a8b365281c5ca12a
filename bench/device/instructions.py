"""What the instructions of sm_90 do that the tile kernels run."""

from __future__ import annotations

import math
import operator
import re
import struct
from collections.abc import Callable

from warp import WORD, Instruction, Thread, Unsupported, as_word, signed

Names = list[str]

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}
JOINS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def split_predicates(operands: Names) -> tuple[Names, Names]:
    """The leading predicates, and the other operands."""
    count = 0
    while count < len(operands) and re.fullmatch(r"!?U?P[0-9T]", operands[count]):
        count += 1
    return operands[:count], operands[count:]


def size_of(modifiers: Names) -> int:
    sizes = {"U8": 1, "U16": 2, "64": 8, "128": 16}
    return next((sizes[each] for each in modifiers if each in sizes), 4)


def look_up(table: int, a: int, b: int, c: int) -> int:
    """The bitwise function of three words with this truth table."""
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result & WORD


def add_with_carries(t: Thread, to: str, carries: Names, total: int) -> None:
    t.set(to, total)
    for index, carry in enumerate(carries):
        t.set(carry, total >> 32 > index)


def add(t: Thread, _: Names, operands: Names) -> None:
    carries, rest = split_predicates(operands[1:])
    total = sum(map(t.term, rest[:3])) + sum(map(t.holds, rest[3:]))
    add_with_carries(t, operands[0], carries, total)


def multiply_add(t: Thread, modifiers: Names, operands: Names) -> None:
    carries, (a, b, c, *carry) = split_predicates(operands[1:])
    x, y = t.word(a), t.word(b)
    product = x * y if "U32" in modifiers else signed(x) * signed(y)
    extra = sum(map(t.holds, carry))
    if "WIDE" in modifiers or "HI" in modifiers:
        total = product + t.wide(c) + extra
        t.set(operands[0], *((total, 2) if "WIDE" in modifiers else (total >> 32, 1)))
        for each in carries:
            t.set(each, total >> 64 & 1)
    else:
        t.set(operands[0], product + t.word(c) + extra)


def shift_add(t: Thread, modifiers: Names, operands: Names) -> None:
    carries, (a, b, *rest) = split_predicates(operands[1:])
    if "HI" not in modifiers:
        shifted = t.word(a.lstrip("-")) << t.word(rest[0]) & WORD
        total = ((shifted ^ WORD) + 1 if a[0] == "-" else shifted) + t.term(b)
    else:
        high = signed(t.word(a)) >> 31 if "SX32" in modifiers else t.word(rest.pop(0))
        shifted = (high << 32 | t.word(a)) << t.word(rest[0]) >> 32 & WORD
        total = shifted + t.term(b) + sum(map(t.holds, rest[1:]))
    add_with_carries(t, operands[0], carries, total)


def shift(t: Thread, modifiers: Names, operands: Names) -> None:
    low, by, high = map(t.word, operands[1:])
    both = (signed(high) if "S32" in modifiers or "S64" in modifiers else high) << 32 | low
    width = 64 if "U64" in modifiers or "S64" in modifiers else 32
    by = by % width if "W" in modifiers else min(by, width)
    both = both << by if "L" in modifiers else both >> by
    t.set(operands[0], both >> 32 if "HI" in modifiers else both)


def logic(t: Thread, _: Names, operands: Names) -> None:
    predicates, (to, a, b, c, table, other) = split_predicates(operands)
    result = look_up(t.word(table), t.word(a), t.word(b), t.word(c))
    t.set(to, result)
    for each in predicates:
        t.set(each, result != 0 or t.holds(other))


def predicate_logic(t: Thread, _: Names, operands: Names) -> None:
    inputs = [int(t.holds(each)) for each in operands[2:5]]
    for to, table in zip(operands[:2], operands[5:], strict=True):
        t.set(to, look_up(t.word(table), *inputs) & 1)


def set_predicates(t: Thread, modifiers: Names, operands: Names, result: bool) -> None:
    join = next(JOINS[each] for each in modifiers if each in JOINS)
    other = t.holds(operands[4])
    t.set(operands[0], join(result, other))
    t.set(operands[1], join(not result, other))


def compare_integers(t: Thread, modifiers: Names, operands: Names) -> None:
    a, b = (t.word(each) if "U32" in modifiers else signed(t.word(each)) for each in operands[2:4])
    lower_decides = "EX" in modifiers and a == b
    result = t.holds(operands[5]) if lower_decides else COMPARISONS[modifiers[0]](a, b)
    set_predicates(t, modifiers, operands, result)


def compare_floats(t: Thread, modifiers: Names, operands: Names) -> None:
    a, b = map(t.number, operands[2:4])
    unordered = math.isnan(a) or math.isnan(b)
    result = modifiers[0].endswith("U") if unordered else COMPARISONS[modifiers[0][:2]](a, b)
    set_predicates(t, modifiers, operands, result)


def extreme(t: Thread, modifiers: Names, operands: Names, adds: bool = False) -> None:
    words = [t.word(each) for each in operands[1:-1]]
    if adds:
        words = [words[0] + words[1] & WORD, words[2]]
    values = words if "U32" in modifiers else map(signed, words)
    result = min(values) if t.holds(operands[-1]) else max(values)
    t.set(operands[0], max(result, 0) if "RELU" in modifiers else result)


def permute(t: Thread, modifiers: Names, operands: Names) -> None:
    low, choice, high = map(t.word, operands[1:])
    if modifiers or choice & 0x8888:
        raise Unsupported("a PRMT that does more than choose bytes")
    both = high << 32 | low
    t.set(operands[0], sum((both >> 8 * (choice >> 4 * k & 7) & 255) << 8 * k for k in range(4)))


def to_float(t: Thread, modifiers: Names, operands: Names) -> None:
    register, _, part = operands[1].partition(".")
    bits = 8 * size_of(modifiers)
    value = t.word(register) >> bits * int(part[1:] or "0") & (1 << bits) - 1
    t.set(operands[0], as_word(value if any("U" in each for each in modifiers) else signed(value)))


def load_constant(t: Thread, modifiers: Names, operands: Names) -> None:
    size = size_of(modifiers)
    value = t.wide(operands[1]) if size == 8 else t.word(operands[1]) & (1 << 8 * size) - 1
    t.set(operands[0], value, (size + 3) // 4)


def load(t: Thread, modifiers: Names, operands: Names) -> None:
    size = size_of(modifiers)
    value = int.from_bytes(t.memory.at(t.address(operands[1]), size), "little")
    t.set(operands[0], value, (size + 3) // 4)


def store(t: Thread, modifiers: Names, operands: Names) -> None:
    size = size_of(modifiers)
    value = b"".join(t.word(operands[1], part).to_bytes(4, "little") for part in range(4))
    t.memory.at(t.address(operands[0]), size)[:] = value[:size]


def value_of(t: Thread, instruction: Instruction, name: str) -> int:
    """The result of an instruction that only sets its first operand."""
    modifiers, (_, *inputs) = instruction.modifiers, instruction.operands
    if name in ("MOV", "R2UR"):
        return t.word(inputs[0])
    if name in ("S2R", "S2UR") and inputs[0] in ("SR_TID.X", "SR_CTAID.X"):
        return t.lane if inputs[0] == "SR_TID.X" else 0
    if name == "VIADD":
        return t.word(inputs[0]) + t.word(inputs[1])
    if name == "SEL":
        return t.word(inputs[0] if t.holds(inputs[2]) else inputs[1])
    if name == "FSEL":
        return as_word(t.number(inputs[0] if t.holds(inputs[2]) else inputs[1]))
    if name == "HFMA2" and inputs[:2] == ["-RZ", "RZ"]:  # It only moves a constant.
        return int.from_bytes(struct.pack("<ee", *map(float, inputs[:1:-1])), "little")
    if name == "F2I" and modifiers == ["TRUNC", "NTZ"]:
        return max(min(math.trunc(t.number(inputs[0])), 2**31 - 1), -(2**31))
    if name == "MUFU" and modifiers == ["RCP"]:
        return as_word(1 / t.number(inputs[0]))
    if name == "FCHK":  # Whether a division needs its slow path.
        return not all(2**-60 < abs(t.number(each)) < 2**60 for each in inputs)
    if name in ("FADD", "FMUL", "FFMA") and set(modifiers) <= {"FTZ"}:
        a, b, *c = map(t.number, inputs)
        return as_word(a + b if name == "FADD" else a * b + c[0] if c else a * b)
    raise Unsupported(f"the instruction {'.'.join([instruction.name, *modifiers])}")


HANDLERS: dict[str, Callable[[Thread, Names, Names], None]] = {
    "CS2R": lambda t, _, operands: t.set(operands[0], t.wide(operands[1]), 2),
    "FSETP": compare_floats,
    "I2F": to_float,
    "I2FP": to_float,
    "IADD3": add,
    "IMAD": multiply_add,
    "ISETP": compare_integers,
    "LDC": load_constant,
    "LDG": load,
    "LEA": shift_add,
    "LOP3": logic,
    "PLOP3": predicate_logic,
    "PRMT": permute,
    "SHF": shift,
    "STG": store,
    "VIADDMNMX": lambda t, modifiers, operands: extreme(t, modifiers, operands, adds=True),
    "VIMNMX": extreme,
    "VIMNMX3": extreme,
}


def execute(instruction: Instruction, threads: list[Thread]) -> None:
    """Runs it on the threads of a warp that have come to it, and whose guard holds."""
    name = instruction.name.removeprefix("U")  # Those are the same, on shared registers.
    modifiers, operands = instruction.modifiers, instruction.operands
    if name in ("BSSY", "BSYNC", "NOP"):
        return
    if name in ("SHFL", "MATCH", "REDUX", "VOTEU"):
        return exchange(name, modifiers, operands, threads)
    for t in threads:
        if name == "EXIT":
            t.next = None
        elif name == "CALL":
            t.next = int(operands[0], 16)
        elif name == "RET":
            t.next = t.word(operands[0].split()[0])
        elif name == "BRA":
            # BRA.DIV branches if the threads that must meet for a shuffle have parted.
            parted = "DIV" in modifiers and len(threads) != 32
            conditions, _ = split_predicates(operands)
            if parted or ("DIV" not in modifiers and all(map(t.holds, conditions))):
                t.next = int(operands[-1], 16)
        elif name in HANDLERS:
            HANDLERS[name](t, modifiers, operands)
        else:
            t.set(operands[0], value_of(t, instruction, name))


def exchange(name: str, modifiers: Names, operands: Names, threads: list[Thread]) -> None:
    """The instructions in which threads see each other's registers."""
    kind = f"{name}.{modifiers[0]}"
    to, source = operands[1:3] if name == "SHFL" else operands[:2]
    if kind == "VOTEU.ANY":
        values = {t.lane: int(t.holds(operands[2])) for t in threads}
    else:
        values = {t.lane: t.word(source) for t in threads}
    for t in threads:
        if kind == "SHFL.BFLY":
            t.set(to, values[t.lane ^ t.word(operands[3])])
        elif kind == "MATCH.ANY":
            t.set(to, sum(1 << lane for lane in values if values[lane] == values[t.lane]))
        elif kind == "VOTEU.ANY":
            t.set(to, sum(value << lane for lane, value in values.items()))
        elif kind == "REDUX.OR":
            t.set(to, sum(1 << k for k in range(32) if any(v >> k & 1 for v in values.values())))
        else:
            raise Unsupported(f"the instruction {kind}")
