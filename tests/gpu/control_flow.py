"""Finds the loops in a kernel's machine code, and follows values through them."""

import collections
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple


class Instruction(NamedTuple):
    name: str
    operands: str
    address: int  # the two halves of a dual-issue instruction share one


Blocks = dict[int, list[Instruction]]  # by their first address
Edges = dict[int, list[int]]


class Loop(NamedTuple):
    """A loop, with those inside it."""

    blocks: Blocks
    edges: Edges  # those that stay within it
    head: int

    @property
    def instructions(self) -> list[Instruction]:
        return [instruction for start in sorted(self.blocks) for instruction in self.blocks[start]]


def count(pattern: str, instructions: Iterable[Instruction]) -> int:
    return sum(bool(re.match(pattern, instruction.name)) for instruction in instructions)


def loops(listing: str) -> list[Loop]:
    """The outermost ones."""
    blocks, edges = _graph(listing)
    return _loops_from(min(blocks), blocks, edges)


def innermost_loops(listing: str) -> list[Loop]:
    def innermost(loop: Loop) -> list[Loop]:
        onward = {at: [end for end in ends if end != loop.head] for at, ends in loop.edges.items()}
        inner = _loops_from(loop.head, loop.blocks, onward)
        return [found for each in inner for found in innermost(each)] or [loop]

    return [found for loop in loops(listing) for found in innermost(loop)]


def _loops_from(entry: int, blocks: Blocks, edges: Edges) -> list[Loop]:
    sources = collections.defaultdict(list)
    for start, ends in edges.items():
        for end in ends:
            sources[end].append(start)
    # Kosaraju's algorithm.
    found, seen = [], set()
    for head in reversed(_postorder(entry, edges, set())):
        members = set(_postorder(head, sources, seen))
        if len(members) > 1 or members & set(edges[head]):
            inner = {start: [end for end in edges[start] if end in members] for start in members}
            found.append(Loop({start: blocks[start] for start in members}, inner, head))
    return found


def best_trip(
    loop: Loop, marker: str, markers: int, merit: Callable[[list[Instruction]], tuple[int, ...]]
) -> list[Instruction]:
    """Of the ways once round the loop that pass so many markers, the one with the most merit.

    A way's merit has to be the sum of its blocks'.
    """
    order = _postorder(loop.head, loop.edges, set())

    @functools.cache
    def rest(start: int, left: int) -> list[Instruction] | None:
        left -= count(marker, loop.blocks[start])
        onward = [end for end in loop.edges[start] if order.index(end) < order.index(start)]
        ways = [way for end in onward if (way := rest(end, left))]
        if left == 0 and loop.head in loop.edges[start]:
            ways.append([])
        return loop.blocks[start] + max(ways, key=merit) if ways else None

    trip = rest(loop.head, markers)
    assert trip, f"no way round the loop passes {markers} of {marker}"
    return trip


def producers(pattern: str, instructions: Iterable[Instruction]) -> list[str]:
    """The instructions whose results go straight, or by plain moves, to one that matches."""
    written: dict[int, str] = {}
    found = []
    for name, operands, _ in instructions:
        if re.match(r"v_cmp|\w+_(store|write)_", name):  # their first operand is no result
            continue
        result, _, inputs = operands.partition(",")
        read = [written[register] for register in _registers(inputs) if register in written]
        if re.match(pattern, name):
            found += read
        is_copy = read and re.fullmatch(r"v_(dual_)?mov_b\d+(_e\d+)?", name)
        written |= dict.fromkeys(_registers(result), read[0] if is_copy else name)
    return found


def _registers(operands: str) -> set[int]:
    spans = re.findall(r"\bv\[?(\d+)(?::(\d+))?", operands)
    return {at for first, last in spans for at in range(int(first), int(last or first) + 1)}


def _instructions(listing: str) -> Iterator[Instruction]:
    for line in listing.splitlines():
        text, _, address = line.rpartition(" @")
        for half in text.split(" :: "):
            name, _, operands = half.partition(" ")
            yield Instruction(name, operands, int(address, 16))


def _jumps(code: list[Instruction]) -> dict[int, int]:
    """Where each branch leads."""
    jumps = {}
    for at, (name, operands, address) in enumerate(code):
        if re.match(r"s_c?branch", name):
            jumps[address] = address + 4 + 4 * _signed(operands, 16)
        elif name == "s_getpc_b64":  # a far jump adds to this
            addition = next(i for i in code[at:] if re.fullmatch(r"s_add(_co)?_u32", i.name))
            far = address + 4 + _signed(addition.operands.split()[-1], 32)
        elif name == "s_setpc_b64":
            jumps[address] = far
    return jumps


def _signed(number: str, bits: int) -> int:
    return (int(number, 0) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _graph(listing: str) -> tuple[Blocks, Edges]:
    """The basic blocks that the kernel's entry leads to."""
    code = list(_instructions(listing))
    jumps = _jumps(code)
    ends = {*jumps, *(i.address for i in code if i.name == "s_endpgm")}
    after = {one.address: other.address for one, other in itertools.pairwise(code)}
    starts = {code[0].address, *jumps.values(), *map(after.get, ends)}
    blocks: Blocks = {}
    for instruction in code:
        if instruction.address in starts:
            block = blocks.setdefault(instruction.address, [])
        block.append(instruction)
    edges: Edges = {}
    for start, (*_, (name, _, address)) in blocks.items():
        goes_on = name not in ("s_branch", "s_setpc_b64", "s_endpgm")
        edges[start] = [to[address] for to in (after if goes_on else {}, jumps) if address in to]
    reached = _postorder(code[0].address, edges, set())
    return {start: blocks[start] for start in reached}, {start: edges[start] for start in reached}


def _postorder(root: int, edges: Edges, seen: set[int]) -> list[int]:
    """Of the blocks that are not yet seen. Some kernels have too many for recursion."""
    order, path = [], [] if root in seen else [root]
    seen.add(root)
    while path:
        if fresh := [end for end in edges[path[-1]] if end not in seen]:
            seen.add(fresh[0])
            path.append(fresh[0])
        else:
            order.append(path.pop())
    return order
