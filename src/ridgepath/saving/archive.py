"""The container of a model file: an uncompressed ZIP of two JSON texts and some NumPy arrays."""

import json
import math
import os
import zipfile
from functools import cache, partial
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

import ridgepath
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.saving import values
from ridgepath.saving.decoding import Decoder, check_depth, parse_json

VERSION = 2
_FORMAT = "ridgepath model"
_HEADER, _MODEL = "ridgepath.json", "model.json"
_FIRST_NAME = 30  # where a ZIP file has its first member's name


class ModelFileError(ValueError):
    """A file is damaged, is not a saved model, or needs a later release."""


def write(file: BinaryIO, record: Any) -> None:
    members: dict[int, tuple[str, Array]] = {}

    def reference(array: Array) -> dict[str, str]:
        name, _ = members.setdefault(id(array), (f"arrays/{len(members)}.npy", array))
        return {values.TAG: "array", "member": name}

    header = {"format": _FORMAT, "version": VERSION, "written_by": ridgepath.__version__}
    text = json.dumps(values.encode(record), default=reference, allow_nan=False)
    check_depth(text)
    # A bare ZipInfo has a fixed date, so that the same model always gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        archive.writestr(zipfile.ZipInfo(_MODEL), text)
        for name, array in members.values():
            info = zipfile.ZipInfo(name)
            info.file_size = array.nbytes  # decides on ZIP64, with room to spare for the header
            with archive.open(info, "w") as member:
                # A product rounds by the memory order of its factors, so a view keeps its own.
                array = array if array.flags.forc else array.copy(order="K")
                array = array if array.flags.forc else array.copy(order="C")
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                member.write(_bytes_of(array))


def read(file: BinaryIO, name: str) -> tuple[Any, int]:
    """A file's record and format version. Damage can raise any exception, as in ``zipfile``."""
    start = file.read(_FIRST_NAME + len(_HEADER))
    if not start:
        raise ModelFileError(f"{name} is empty, and so not a ridgepath model.")
    if start[_FIRST_NAME:] != _HEADER.encode() and not _has_header(file):
        hint = " It looks like a pickle, which load never opens." if start[0] == 0x80 else ""
        raise ModelFileError(f"{name} is not a ridgepath model.{hint}")
    with zipfile.ZipFile(file) as archive:
        size = os.fstat(file.fileno()).st_size
        _check_members([archive.getinfo(_HEADER)], size)
        version = _get_version(parse_json(archive.read(_HEADER)), name)
        _check_members(archive.infolist(), size)
        memory.require(size, f"The model in {name}", "Load it on a larger machine.")
        decoder = Decoder(cache(partial(_read_array, archive, limit=size)), size)
        return decoder.decode_record(parse_json(archive.read(_MODEL))), version


def _has_header(file: BinaryIO) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return _HEADER in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _check_members(members: list[zipfile.ZipInfo], file_size: int) -> None:
    """Without compression or overlap, the members cannot unpack to more than the file's size."""
    for info in members:
        if info.compress_type != zipfile.ZIP_STORED or info.compress_size != info.file_size:
            raise ValueError(f"the member {info.filename!r} is compressed, or has the wrong size")
    if sum(info.file_size for info in members) > file_size:
        raise ValueError("its members claim more bytes than the file has")


def _get_version(header: Any, name: str) -> int:
    version = header["version"]
    if header["format"] != _FORMAT or type(version) is not int or version < 1:
        raise ValueError("its header names no known format")
    if version > VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, from ridgepath {header.get('written_by')!r:.40}."
            f" This is ridgepath {ridgepath.__version__}, which reads up to version {VERSION}: "
            "upgrade it."
        )
    return version


def _read_array(archive: zipfile.ZipFile, name: str, limit: int) -> Array:
    """As ``np.load``, but the shape is held against the member's size before memory is taken."""
    info = archive.getinfo(name)
    with archive.open(info) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name!r} is not in version 1.0 of the npy format")
        shape, by_columns, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in values.ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{name!r} has the type {dtype}, which is not plain data")
        stated = math.prod(shape) * dtype.itemsize
        if stated != info.file_size - member.tell() or math.prod(filter(None, shape)) > limit:
            raise ValueError(f"{name!r} has {info.file_size} bytes, but claims the shape {shape}")
        array = np.empty(shape, dtype, order="F" if by_columns else "C")
        target = _bytes_of(array)
        for start in range(0, stated, memory.CACHE_BYTES):
            piece = target[start : start + memory.CACHE_BYTES]
            piece[:] = member.read(len(piece))  # the last read checks the CRC
        return array


def _bytes_of(array: Array) -> memoryview:
    return array.ravel(order="K").view(np.uint8).data
