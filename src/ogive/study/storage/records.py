"""The stored form of one call's result, and the append-only segment files that hold records.

A segment is a sequence of frames: a checksum, a prefix of lengths, the header as JSON, the
description as JSON, and the compressed arrays. A reader ignores a truncated or damaged frame.
"""

import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from compression import zstd
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ogive.digests import hash_bytes

type Metadata = dict[str, Any]
type Arrays = Mapping[str, np.ndarray]

CHECKSUM = struct.Struct("<I")  # of the prefix, the header and the description
PREFIX = struct.Struct("<IIQI")  # the three sections' lengths, and the arrays' checksum
MIN_COMPRESSED_BYTES = 1024


class Status(IntEnum):
    SUCCEEDED = 0
    NO_RESULT = 1  # the data have no estimate or score, so a retry cannot help
    FAILED = 2  # an error or a crash; the next run retries this and the following
    TIMED_OUT = 3


@dataclass(frozen=True, eq=False)
class Row:
    """What one generator, fit, method or outcome returned in one replication, in any format."""

    replication: int
    name: str  # of the generator, fit or method variant; for weights, of the priors
    metadata: Metadata = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)
    error: str = ""
    outcome: str = ""  # the outcome function, in a row of scores


class Header(NamedTuple):
    """The part of a record that planning reads. Add a field at the end, with a default."""

    replication: int
    step_id: str
    step_key: str
    key: str  # of the call: its step's key, its replication and the digests of its inputs
    status: int = Status.FAILED
    digest: str = ""  # of the content
    observed_digest: str = ""  # of the part of the content that fits and methods can see
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    cpu_type: str = ""
    is_repeatable: bool = True  # False if a second, identical call returned something else
    warnings: tuple[str, ...] = ()  # the distinct messages

    @property
    def is_retryable(self) -> bool:
        return self.status >= Status.FAILED


class Record(NamedTuple):
    header: Header
    description: bytes  # JSON: the metadata, the arrays' layout and the error
    data: bytes

    @classmethod
    def encode(cls, header: Header, metadata: Metadata, arrays: Arrays, error: str = "") -> Record:
        layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
        data = b"".join(array.tobytes() for array in arrays.values())
        is_compressed = len(data) >= MIN_COMPRESSED_BYTES
        description = json.dumps(
            {"metadata": metadata, "layout": layout, "error": error, "zstd": is_compressed}
        ).encode()
        digest = hash_bytes(description + data)
        header = header._replace(digest=digest, observed_digest=metadata.get("responses", digest))
        return cls(header, description, zstd.compress(data, 1) if is_compressed else data)

    def decode(self, name: str = "", outcome: str = "", with_arrays: bool = True) -> Row:
        description, arrays = json.loads(self.description), {}
        if with_arrays:
            data = zstd.decompress(self.data) if description["zstd"] else self.data
            arrays = unpack_arrays(description["layout"], data)
        metadata, error = description["metadata"], description["error"]
        return Row(self.header.replication, name, metadata, arrays, error, outcome)

    def has_same_values(self, other: Record) -> bool:
        """Compare up to the rounding error of a sum whose order varies."""
        if self.header.digest == other.header.digest:
            return True
        self_arrays, other_arrays = self.decode().arrays, other.decode().arrays
        return self.description == other.description and all(
            np.allclose(
                self_arrays[name], other_arrays[name], rtol=1e-9, atol=1e-14, equal_nan=True
            )
            if self_arrays[name].dtype.kind == "f"
            else np.array_equal(self_arrays[name], other_arrays[name])
            for name in self_arrays
        )

    def mark_unrepeatable(self) -> Record:
        return self._replace(header=self.header._replace(is_repeatable=False))

    def to_frame(self) -> bytes:
        header = json.dumps(self.header).encode()
        lengths = len(header), len(self.description), len(self.data)
        checked = PREFIX.pack(*lengths, zlib.crc32(self.data)) + header + self.description
        return CHECKSUM.pack(zlib.crc32(checked)) + checked + self.data


def unpack_arrays(layout: list[Any], data: bytes) -> dict[str, np.ndarray]:
    """Return read-only arrays. `layout` lists their names, dtypes and shapes, in order."""
    arrays, offset = {}, 0
    for name, dtype, shape in layout:
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return arrays


def scan_segment(
    segment: Path, replications: range, verify_data: bool
) -> Iterator[tuple[Header, int]]:
    """Yield the header and offset of each valid frame in `replications`."""
    with segment.open("rb") as file:
        file_size, offset = segment.stat().st_size, 0
        while frame := _read_frame(file, offset, file_size):
            if frame.header.replication in replications and (
                not verify_data or zlib.crc32(file.read(frame.data_size)) == frame.data_checksum
            ):
                yield frame.header, offset
            offset = frame.end


def read_record_at(file: BinaryIO, offset: int, with_data: bool = True) -> Record:
    frame = _read_frame(file, offset, math.inf)
    data = file.read(frame.data_size) if frame and with_data else b""
    if not frame or (with_data and zlib.crc32(data) != frame.data_checksum):
        raise OSError(f"{file.name} is damaged. Run the study again to recompute its results.")
    return Record(frame.header, frame.description, data)


class _Frame(NamedTuple):
    header: Header
    description: bytes
    data_size: int
    data_checksum: int
    end: int


def _read_frame(file: BinaryIO, offset: int, file_size: float) -> _Frame | None:
    """Read a frame up to its arrays. Return None if it is truncated or damaged."""
    file.seek(offset)
    checksum, prefix = file.read(CHECKSUM.size), file.read(PREFIX.size)
    if len(prefix) < PREFIX.size:
        return None
    header_size, description_size, data_size, data_checksum = PREFIX.unpack(prefix)
    end = offset + CHECKSUM.size + PREFIX.size + header_size + description_size + data_size
    if end > file_size:
        return None
    text = file.read(header_size + description_size)
    if CHECKSUM.pack(zlib.crc32(prefix + text)) != checksum:
        return None
    values = json.loads(text[:header_size].decode())
    header = Header._make(tuple(value) if type(value) is list else value for value in values)
    return _Frame(header, text[header_size:], data_size, data_checksum, end)
