"""The fields of Sparkplug B's protobuf messages that are read here, and its data types."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's number and type. Brackets mark a repeated one, and a bar one of the values.
MESSAGES = {
    "PropertyValue": {"int_value": (3, "uint32"), "long_value": (4, "uint64")},
    "PropertySet": {"keys": (1, "[string]"), "values": (2, "[PropertyValue]")},
    "Metric": {
        "name": (1, "string"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "|uint32"),
        "long_value": (11, "|uint64"),
        "float_value": (12, "|float"),
        "double_value": (13, "|double"),
        "boolean_value": (14, "|bool"),
        "bytes_value": (16, "|bytes"),
    },
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "[Metric]"), "seq": (3, "uint64")},
}

SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
BOOLEAN = 11
ARRAYS = dict(enumerate(["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"], 22))
GOOD = 192


def _build() -> Any:
    field_of = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        if name == "Metric":
            message.oneof_decl.add(name="value")
        for key, (number, written) in fields.items():
            label = field_of.LABEL_REPEATED if "[" in written else field_of.LABEL_OPTIONAL
            field, kind = (
                message.field.add(name=key, number=number, label=label),
                written.strip("[]|"),
            )
            if kind in MESSAGES:
                field.type, field.type_name = field_of.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_of, f"TYPE_{kind.upper()}")
            if "|" in written:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _build()
