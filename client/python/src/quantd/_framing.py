"""Tensors to frames and back. Bulk data goes around protobuf, which would copy it twice more each way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import grpc
import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.lib.stride_tricks import as_strided

from quantd import _dtypes
from quantd._arrays import HostArray, cut_into_pieces, spec_bytes
from quantd._buffers import Buffers
from quantd.errors import DataLossError, error_for
from quantd.v1 import attention_pb2, measure_pb2, weights_pb2
from quantd.v1 import tensor_pb2 as pb

try:
    from zlib_ng.zlib_ng import crc32  # The same sums, several times as fast.
except ImportError:
    from zlib import crc32

M = TypeVar("M", bound=Message)

# Python spends more on each message than the server loses to larger ones. A frame stays under 4 MiB.
PIECE_BYTES = 2 << 20

# Every stream numbers its fields alike. A tag is the field's number times 8, plus 2 if a length follows.
_HEADER_TAG, _DATA_TAG, _CHUNK_TAG, _CHUNK_DATA_TAG = 0x0A, 0x12, 0x12, 0x2A
_CHUNK_NUMBER_TAGS = (0x08, 0x10, 0x18, 0x20)
_CODES = {code.value[0]: code for code in grpc.StatusCode}


@dataclass
class Result:
    """What a call gave for one tensor."""

    parts: dict[str, HostArray] = field(default_factory=dict)
    preset: str = ""
    statistics: pb.ErrorStatistics | None = None
    histograms: list[measure_pb2.Histogram] = field(default_factory=list)
    weights: weights_pb2.WeightsInfo = field(default_factory=weights_pb2.WeightsInfo)
    summary: attention_pb2.AttentionSummary = field(default_factory=attention_pb2.AttentionSummary)


def bad_reply(what: str) -> DataLossError:
    return DataLossError(f"the server's reply is wrong: {what}", "BAD_REPLY")


def parse(message_type: type[M], data: bytes) -> M:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise bad_reply(f"it is not a {message_type.__name__}") from None


def input_frames(header: Message, arrays: Iterable[HostArray]) -> Iterator[bytes]:
    """A header, then the arrays' bytes. Closing the stream ends the tensor."""
    yield _field(_HEADER_TAG, [header.SerializeToString()])
    pieces: list[Any] = []
    size = 0
    for array in arrays:
        for piece in cut_into_pieces(array, PIECE_BYTES):
            pieces.append(piece.data)
            size += piece.size
            if size > PIECE_BYTES // 2:
                yield _field(_DATA_TAG, pieces)
                pieces, size = [], 0
    if pieces:
        yield _field(_DATA_TAG, pieces)


def unary_result(reply: Any) -> Result:
    """Reads the result for one tensor from any unary call's message; each has some of the same fields."""
    fields = {descriptor.name: value for descriptor, value in reply.ListFields()}
    _raise_unless_ok(fields.get("status", pb.Status()))
    result = Result(
        preset=fields.get("preset", ""), statistics=fields.get("statistics"), histograms=[*fields.get("histograms", ())]
    )
    result.weights = fields.get("weights", result.weights)
    result.summary = fields.get("summary", result.summary)
    checksum = 0
    for tensor in [fields["output"]] if "output" in fields else fields.get("parts", ()):
        data = tensor.data
        part = result.parts[tensor.spec.name] = _allocate(tensor.spec, Buffers())
        if len(data) != part.nbytes:
            raise bad_reply(f"part {tensor.spec.name!r} has {len(data)} bytes instead of {part.nbytes}")
        _bytes_of(part)[:] = np.frombuffer(data, np.uint8)
        checksum = crc32(data, checksum)
    _check_sum(checksum, fields.get("crc32", 0))
    return result


class _Chunk(NamedTuple):
    part: int
    offset_bytes: int
    run_bytes: int
    stride_bytes: int
    data: bytes | memoryview


class Assembler:
    """Builds the one result of a stream, copying each chunk straight to its place."""

    def __init__(self, frame_type: type[Message], memory: Buffers) -> None:
        self._memory = memory
        self._frame_type = frame_type
        self._result = Result()
        self._buffers: list[HostArray] = []
        self._missing_bytes: list[int] = []
        self._checksum = 0
        self._trailer: pb.ResultTrailer | None = None

    def receive(self, data: bytes) -> None:
        if chunk := _plain_chunk(data):
            return self._place(chunk)
        frame: Any = parse(self._frame_type, data)
        match frame.WhichOneof("frame"):
            case "header":
                self._result.preset = frame.header.preset
                self._result.parts = {spec.name: _allocate(spec, self._memory) for spec in frame.header.parts}
                self._buffers = [_bytes_of(part) for part in self._result.parts.values()]
                self._missing_bytes = [buffer.size for buffer in self._buffers]
            case "chunk":
                self._place(frame.chunk)
            case "histograms":
                self._result.histograms.extend(frame.histograms.histograms)
            case "weights":
                self._result.weights = frame.weights
            case "summary":
                self._result.summary = frame.summary
            case "trailer":
                self._trailer = frame.trailer

    def finish(self) -> Result:
        if self._trailer is None:
            raise bad_reply("it has no trailer")
        _raise_unless_ok(self._trailer.status)
        if any(self._missing_bytes):
            raise bad_reply("its chunks do not cover its parts")
        _check_sum(self._checksum, self._trailer.crc32)
        if self._trailer.HasField("statistics"):
            self._result.statistics = self._trailer.statistics
        return self._result

    def _place(self, chunk: _Chunk) -> None:
        source = np.frombuffer(chunk.data, np.uint8)
        if source.size == 0:
            return
        run = chunk.run_bytes or source.size
        runs, remainder = divmod(source.size, run)
        end = chunk.offset_bytes + (runs - 1) * chunk.stride_bytes + run
        if remainder or min(chunk.part, chunk.offset_bytes, run, chunk.stride_bytes) < 0:
            raise bad_reply("a chunk is malformed")
        if chunk.part >= len(self._buffers) or end > self._buffers[chunk.part].size:
            raise bad_reply("a chunk lies outside its part")
        target = self._buffers[chunk.part][chunk.offset_bytes : end]
        if runs > 1:
            target = as_strided(target, (runs, run), (chunk.stride_bytes, 1))
        target[...] = source.reshape(target.shape)
        self._missing_bytes[chunk.part] -= source.size
        self._checksum = crc32(source.data, self._checksum)


def _field(tag: int, pieces: list[Any]) -> bytes:
    prefix, size = bytearray([tag]), sum(map(len, pieces))
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    prefix.append(size)
    return b"".join([prefix, *pieces])


def _plain_chunk(frame: bytes) -> _Chunk | None:
    """A view of a chunk whose fields come in the usual order. Any other frame is left to protobuf."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for index, byte in enumerate(frame[position : position + 10]):
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                position += index + 1
                return value
        return -1

    def reaches_the_end() -> bool:
        return varint() == len(frame) - position

    if varint() != _CHUNK_TAG or not reaches_the_end():
        return None
    numbers = dict.fromkeys(_CHUNK_NUMBER_TAGS, 0)
    while (tag := varint()) in numbers:
        numbers[tag] = varint()
    if tag != _CHUNK_DATA_TAG or not reaches_the_end():
        return None
    part, offset, run, stride = numbers.values()
    return _Chunk(part, offset, run, stride, memoryview(frame)[position:])


def _allocate(spec: pb.TensorSpec, memory: Buffers) -> HostArray:
    if spec.dtype not in _dtypes.NUMPY or min(spec.shape, default=0) < 0:
        raise bad_reply(f"part {spec.name!r} has dtype {spec.dtype} and shape {list(spec.shape)}")
    return memory.take(spec_bytes(spec)).view(_dtypes.NUMPY[spec.dtype]).reshape(tuple(spec.shape))


def _bytes_of(part: HostArray) -> HostArray:
    return part.reshape(-1).view(np.uint8)


def _check_sum(ours: int, theirs: int) -> None:
    if ours != theirs:
        raise DataLossError(f"the reply's CRC-32 is {ours:08x}, but the server sent {theirs:08x}", "CHECKSUM_MISMATCH")


def _raise_unless_ok(status: pb.Status) -> None:
    if status.code != 0:
        error = error_for(_CODES.get(status.code, grpc.StatusCode.UNKNOWN), status.message, status.reason)
        error.row = status.row if status.HasField("row") else None
        error.column = status.column if status.HasField("column") else None
        raise error
