"""The part of a 64-bit little-endian ELF file that the dynamic loader reads.

Libraries here run to a gigabyte, so each is read in small slices and never mapped, and a name is
looked up through the file's own hash table. The layouts are those of elf(5).
"""

import os
import struct
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import IO, Any, NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
_PT_LOAD, _PT_DYNAMIC = 1, 2
_NEEDED, _PLTRELSZ, _HASH, _STRTAB, _SYMTAB, _RELA, _RELASZ = 1, 2, 4, 5, 6, 7, 8
_SONAME, _RPATH, _JMPREL, _RUNPATH = 14, 15, 23, 29
_GNU_HASH, _VERSYM, _RELACOUNT, _VERDEF, _VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9, 0x6FFFFFFC, 0x6FFFFFFE
_STB_GLOBAL = 1
_VER_FLG_WEAK = 2
_ENTRY = 24  # the size of a symbol, and of a relocation


class ElfError(ValueError):
    """The file is damaged, or is not an ELF file of this kind."""


class Version(NamedTuple):
    library: str  # "libstdc++.so.6"
    name: str  # "GLIBCXX_3.4.32"


class Elf:
    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()
        self._size = os.fstat(self._descriptor).st_size
        if self.read(0, len(_MAGIC)) != _MAGIC:
            raise ElfError("not a 64-bit little-endian ELF file")
        self.machine, start, count = self.unpack("<18xH12xQ16xH", 0)
        segments = self._table("<I4xQQ8xQ16x", start, count)
        self._loads = [segment[1:] for segment in segments if segment[0] == _PT_LOAD]
        if any(offset + size > self._size for offset, _, size in self._loads):
            raise ElfError("the file is cut short")
        entries = []
        for kind, offset, _, size in segments:
            if kind == _PT_DYNAMIC:
                entries = self._table("<qQ", offset, size // 16)
        entries = entries[: next((at for at, (tag, _) in enumerate(entries) if tag == 0), None)]
        self._tags: dict[int, int] = dict(entries)
        self._offsets: dict[int, int] = {}
        self.needed = tuple(self._string(value) for tag, value in entries if tag == _NEEDED)
        self.soname, self.rpath, self.runpath = (
            self._string(self._tags[tag]) if tag in self._tags else None
            for tag in (_SONAME, _RPATH, _RUNPATH)
        )

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise ElfError("the file is cut short")
        return os.pread(self._descriptor, size, offset)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def section(self, name: str) -> range:
        """Where a section lies in the file; empty if there is none."""
        start, count, names = self.unpack("<40xQ12xHH", 0)
        sections = self._table("<I20xQQ24x", start, count)
        for label, offset, size in sections if names < count else ():
            if self._text(sections[names][1] + label) == name:
                return range(offset, offset + size)
        return range(0)

    @cached_property
    def needed_versions(self) -> Mapping[int, Version]:
        """By the number that symbols refer to them with."""
        versions = {}
        for at, (library, first) in self._chain(
            "<4xIII", self._offset(_VERNEED) if _VERNEED in self._tags else 0
        ):
            for _, (flags, number, name) in self._chain("<4xHHII", at + first):
                if not flags & _VER_FLG_WEAK:
                    versions[number] = Version(self._string(library), self._string(name))
        return versions

    @cached_property
    def defined_versions(self) -> frozenset[str]:
        entries = self._chain("<12xII", self._offset(_VERDEF) if _VERDEF in self._tags else 0)
        return frozenset(self._string(self.unpack("<I", at + first)[0]) for at, (first,) in entries)

    def imports(self) -> dict[str, Version | None]:
        """The symbols without which loading fails: undefined, not weak, and used by a relocation."""
        used: set[int] = set()
        for table, size, skipped in (
            (_RELA, _RELASZ, self._tags.get(_RELACOUNT, 0)),
            (_JMPREL, _PLTRELSZ, 0),
        ):
            if (count := self._tags.get(size, 0) // _ENTRY - skipped) > 0:
                relocations = self.read(self._offset(table) + skipped * _ENTRY, count * _ENTRY)
                # A relocation is six 32-bit words, and the fourth is its symbol's number.
                used.update(memoryview(relocations).cast("I")[3::6])
        symbols = self.read(self._offset(_SYMTAB), (max(used) + 1) * _ENTRY) if used else b""
        found = {}
        for number in sorted(used):
            name, info, section = struct.unpack_from("<IBxH", symbols, number * _ENTRY)
            if section == 0 and info >> 4 == _STB_GLOBAL:
                found[self._string(name)] = self._version(number)
        return found

    def exports(self) -> Iterator[str]:
        symbols = self._table("<I2xH16x", self._offset(_SYMTAB), self._symbol_count())
        return (self._string(name) for name, section in symbols if section)

    def defines(self, symbol: str) -> bool:
        if _GNU_HASH not in self._tags:
            return symbol in self._exported
        wanted = _gnu_hash(symbol)
        bloom, shift, buckets = self._gnu_hash_table
        word = bloom[wanted // 64 % len(bloom)]
        # The Bloom filter has both of these bits set for every symbol that the file defines.
        bits = (1 << wanted % 64) | (1 << (wanted >> shift) % 64)
        if word & bits != bits:
            return False
        for number, hashed in self._bucket(buckets[wanted % len(buckets)]):
            if hashed | 1 == wanted | 1:  # the lowest bit only marks the end of a bucket
                name, section = self.unpack("<I2xH", self._offset(_SYMTAB) + number * _ENTRY)
                if section and self._string(name) == symbol:
                    return True
        return False

    @cached_property
    def _exported(self) -> frozenset[str]:
        return frozenset(self.exports())

    @cached_property
    def _gnu_hash_table(self) -> tuple[memoryview, int, memoryview]:
        start = self._offset(_GNU_HASH)
        buckets, first, words, shift = self.unpack("<4I", start)
        if not buckets or not words:
            raise ElfError("the hash table is empty")
        table = memoryview(self.read(start + 16, 8 * words + 4 * buckets))
        self._hashes: int = start + 16 + len(table) - 4 * first
        return table[: 8 * words].cast("Q"), shift, table[8 * words :].cast("I")

    def _bucket(self, number: int) -> Iterator[tuple[int, int]]:
        """The symbols from this one to the end of its bucket, each with its hash."""
        while number:
            (hashed,) = self.unpack("<I", self._hashes + 4 * number)
            yield number, hashed
            number = 0 if hashed & 1 else number + 1

    def _symbol_count(self) -> int:
        if _GNU_HASH not in self._tags:
            return int(self.unpack("<4xI", self._offset(_HASH))[0])
        return max((number + 1 for number, _ in self._bucket(max(self._gnu_hash_table[2]))), default=0)

    def _version(self, symbol: int) -> Version | None:
        if _VERSYM not in self._tags:
            return None
        return self.needed_versions.get(self.unpack("<H", self._offset(_VERSYM) + 2 * symbol)[0] & 0x7FFF)

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, list[int]]]:
        """Records whose last field is the distance to the next."""
        while offset:
            *fields, step = self.unpack(layout, offset)
            yield offset, fields
            offset = offset + step if step else 0

    def _table(self, layout: str, offset: int, count: int) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout))))

    def _offset(self, tag: int) -> int:
        """Where in the file lies the table that a dynamic entry gives the address of."""
        if tag not in self._offsets:
            address = self._tags.get(tag, -1)
            found = [
                offset + address - start for offset, start, size in self._loads if 0 <= address - start < size
            ]
            if not found:
                raise ElfError("a table of the loader's is missing")
            self._offsets[tag] = found[0]
        return self._offsets[tag]

    def _string(self, index: int) -> str:
        return self._text(self._offset(_STRTAB) + index)

    def _text(self, offset: int) -> str:
        for size in (2**8, 2**16) if offset < self._size else ():
            text, end, _ = os.pread(self._descriptor, size, offset).partition(b"\0")
            if end:
                return os.fsdecode(text)
        raise ElfError("a name has no end")


@cache
def _gnu_hash(symbol: str) -> int:
    hashed = 5381
    for byte in os.fsencode(symbol):
        hashed = (hashed * 33 + byte) & 0xFFFFFFFF
    return hashed
