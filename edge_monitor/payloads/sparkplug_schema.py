"""Sparkplug B's protobuf message, as sparkplug_b.proto defines it, and its data types."""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

# The numbers are those of the specification's `DataType`.
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
BOOLEAN = 11
FIRST_ARRAY = 22
ARRAYS = {
    datatype: np.dtype(f"<{item}")
    for datatype, item in enumerate(
        ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"], FIRST_ARRAY
    )
}
GOOD_QUALITY = 192

# Unlike the Python code that protoc writes, a descriptor works with every release of protobuf.
_compiled = Path(__file__).with_name("sparkplug_b.binpb").read_bytes()
_files = descriptor_pb2.FileDescriptorSet.FromString(_compiled).file
Payload: Any = message_factory.GetMessages(list(_files))["Payload"]
