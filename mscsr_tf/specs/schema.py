"""Versioned JSON documents: typed decoding, and migration from earlier format versions."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from mscsr_tf.errors import InputError

Document = dict[str, Any]


class SchemaError(InputError):
    """A stored document is malformed, or has a format version that this release can't read."""


@dataclass(frozen=True)
class Schema[T]:
    """A dataclass stored as a JSON object, with its version under the key `format`.

    The field names of `record_type` are the stored keys. Changing them needs a migration.

    Attributes:
        migrations: Item `i` converts a document of version `i + 1` to version `i + 2`.
    """

    record_type: type[T]
    migrations: Sequence[Callable[[Document], Document]] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def encode(self, record: T) -> bytes:
        # Not msgspec's encoder, which refuses the surrogates of undecodable file names.
        document = {"format": self.version, **msgspec.to_builtins(record)}
        return json.dumps(document, indent=1).encode() + b"\n"

    def decode(self, content: str | bytes) -> T:
        """Raises `SchemaError`, whose message names the invalid field."""
        try:
            document = msgspec.convert(json.loads(content), Document)
            # The checkpoint of format 1 has no version of its own.
            version = document.pop("format", 1)
            if type(version) is not int or not 1 <= version <= self.version:
                raise SchemaError(
                    f"it has format {version!r} and this mscsr reads formats up to "
                    f"{self.version}; upgrade mscsr"
                )
            for migrate in self.migrations[version - 1 :]:
                document = migrate(document)
            return msgspec.convert(document, self.record_type)
        except KeyError as error:
            raise SchemaError(f"the field {error} is missing") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise SchemaError(str(error)) from error
