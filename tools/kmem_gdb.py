"""gdb commands for a stopped or crashed kernel. They read memory, and call nothing in it.

kmem-walk          lists every block
kmem-block ADDR    says which block, pool object or mapping an address is in
"""

from __future__ import annotations

from itertools import chain
from typing import Iterator, NamedTuple

import gdb

UNIT, HEADER = 16, 8
STATES = {"USED": "used", "CACHED": "cached", "FREE": "free", "OWN": "internal", "DAMAGED": "damaged"}


class Block(NamedTuple):
    start: int  # of its header
    end: int
    address: int  # of the user's bytes
    size: int
    state: str
    sites: str = ""
    noun: str = "block"

    def __str__(self) -> str:
        return f"{self.address:#x} {self.size:10} {self.state}"


def pointer_to(type_name: str, address: int) -> gdb.Value:
    return gdb.Value(address).cast(gdb.lookup_type(type_name).pointer())


def extents(node: gdb.Value) -> Iterator[gdb.Value]:
    if node:
        yield from extents(node["child"][0])
        yield node
        yield from extents(node["child"][1])


def describe_sites(title: str, trace: gdb.Value) -> str:
    place = gdb.find_pc_line(int(trace["pc"][0]))
    return f"\n  {title} at {place.symtab.filename}:{place.line}" if place.symtab else ""


def tally_sites(address: int) -> str:
    """Where it was allocated, if the ledger has it."""
    ledger = gdb.lookup_static_symbol("ledger")
    node = ledger.value()["by_virtual"] if ledger and not ledger.value().is_optimized_out else None
    while node and not int(node["start"]) <= address < int(node["end"]):
        node = node["child"][address >= int(node["end"])]
    return describe_sites("allocated", pointer_to("struct tally", int(node))["allocated"]) if node else ""


def pools() -> Iterator[gdb.Value]:
    slots = gdb.lookup_static_symbol("pool_slots")
    for slot in range(slots.type.range()[1] + 1 if slots else 0):
        if client := slots.value()[slot]:
            yield pointer_to("struct kmem_pool", int(client))


def noun_for(pool: gdb.Value) -> str:
    return f"'{pool['name'].string(errors='replace')}' pool object"


def pool_object(slab_address: int, address: int) -> Block | None:
    slab = pointer_to("struct slab", slab_address)
    for pool in pools():
        first, stride = slab_address + int(pool["first"]), int(pool["stride"])
        index = (address - first) // stride
        if (int(slab["origin"]) + int(pool["key"])) % 2**64 == first and 0 <= index < int(pool["capacity"]):
            start = first + index * stride
            sites = tally_sites(start)  # a sampled one is flagged as not live
            state = "used" if sites or slab["live"][index] else "free"
            return Block(start, start + stride, start, int(pool["size"]), state, sites, noun_for(pool))
    return None


def with_record(block: Block) -> Block:
    """Under KMEM_DEBUG, a block in use begins with a record of the user's bytes."""
    if block.state != "used" or not gdb.lookup_static_symbol("debug_free"):
        return block
    return describe_record(block, pointer_to("struct record", block.address))


def describe_record(block: Block, record: gdb.Value) -> Block:
    start, end = int(record["bytes"]["start"]), int(record["bytes"]["end"])
    live = record["state"] == gdb.parse_and_eval("RECORD_LIVE")
    sites = describe_sites("allocated", record["allocated"])
    sites += "" if live else describe_sites("freed", record["freed"])
    block = block._replace(address=start, size=end - start, state="used" if live else "quarantined", sites=sites)
    owners = (pool for pool in pools() if live and pool["taken"].address == record["pool"])
    return next((block._replace(noun=noun_for(pool)) for pool in owners), block)


def blocks_of(segment: gdb.Value) -> Iterator[Block]:
    states = {int(gdb.parse_and_eval(f"BLOCK_{name}")): word for name, word in STATES.items()}
    start = int(segment["start"]) + gdb.lookup_type("struct extent").sizeof
    fence = int(segment["end"]) - HEADER
    while start < fence:
        header = pointer_to("struct block", start)
        end, state = start + int(header["units"]) * UNIT, states.get(int(header["state"]))
        if not state or not start < end <= fence:
            end, state = fence, "unreadable: this header was overwritten"
        sites = tally_sites(start + HEADER) if state == "internal" else ""  # as a sampled block is flagged
        yield with_record(Block(start, end, start + HEADER, end - start - HEADER, "used" if sites else state, sites))
        start = end


def all_extents() -> list[gdb.Value]:
    space = gdb.lookup_static_symbol("space").value()
    zones = (space["zones"][zone] for zone in range(int(gdb.parse_and_eval("ZONE_COUNT"))))
    return sorted((extent for zone in zones for extent in extents(zone)), key=lambda each: int(each["start"]))


def blocks() -> Iterator[Block]:
    for extent in all_extents():
        start, end = int(extent["start"]), int(extent["end"])
        if extent["kind"] == gdb.parse_and_eval("EXTENT_SEGMENT"):
            yield from blocks_of(extent)
        elif extent["kind"] == gdb.parse_and_eval("EXTENT_BARE"):
            state = pointer_to("struct bare", int(extent))["state"]
            noun = "mapping" if state == gdb.parse_and_eval("BARE_MAPPED") else "block"
            word = "cached" if state == gdb.parse_and_eval("BARE_CACHED") else "used"
            yield Block(start, end, start, end - start, word, tally_sites(start), noun)


def mappings() -> Iterator[Block]:
    """Each takes in its guard pages."""
    for extent in all_extents():
        if extent["kind"] == gdb.parse_and_eval("EXTENT_MAPPING"):
            mapping = pointer_to("struct mapping", int(extent))
            start, size = int(mapping["start"]), int(mapping["len"])
            state = "unmapped" if mapping["dead"] else "used"
            block = Block(int(extent["start"]), int(extent["end"]), start, size, state)
            if mapping["owner"]:
                yield describe_record(block, pointer_to("struct record", int(mapping["owner"])))
            else:
                yield block._replace(sites=tally_sites(start + size - 1), noun="mapping")


def holder_of(address: int) -> Block | None:
    for block in chain(mappings(), blocks()):
        if block.start <= address < block.end:
            return (pool_object(block.address, address) if block.state == "internal" else None) or block
    return None


class Walk(gdb.Command):  # type: ignore[misc]
    """List every block of kmem's heap: its address, size and state."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        for block in blocks():
            print(block)


class Locate(gdb.Command):  # type: ignore[misc]
    """Say which block, pool object or mapping holds an address. Usage: kmem-block EXPRESSION"""

    def invoke(self, argument: str, from_tty: bool) -> None:
        if not argument:
            raise gdb.GdbError("usage: kmem-block ADDRESS")
        address = int(gdb.parse_and_eval(argument)) % 2**64
        if block := holder_of(address):
            where = f"at offset {address - block.address} of {block.noun} {block.address:#x}"
            print(f"{address:#x} is {where}: {block.size} bytes, {block.state}{block.sites}")
        else:
            print(f"{address:#x} is in no block")


Walk("kmem-walk", gdb.COMMAND_DATA)
Locate("kmem-block", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
