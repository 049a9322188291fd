"""What a TFLite file says about itself."""

import struct
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from mscsr_tf.errors import InputError
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.schema import Document, Schema, SchemaError

METADATA_NAME = "mscsr"

# Values in a tile's widest tensor. It bounds memory, whatever the network.
_TILE_VALUE_COUNT = 2**23
# XNNPACK also keeps a table of pointers for every pixel of every layer.
_MAX_TILE_SIZE = 480


@dataclass(frozen=True)
class ModelInfo:
    """The JSON in a file's `mscsr` metadata entry.

    Attributes:
        margin: Input pixels to overlap on each side of a tile.
        tile: A good tile size, in input pixels.
        value_range: Black and white, in the input and in the output.
        channels: Of the network: 1 for luma, 3 for RGB. The file's own are in its input shape.
        attribution: The training data, with their terms.
        weights_checksum: Identifies the `model.keras` that the file was converted from.
    """

    scale: Annotated[int, Meta(ge=2, le=4)]
    margin: Annotated[int, Meta(ge=0)]
    tile: Annotated[int, Meta(gt=0)]
    precision: str
    value_range: tuple[int, int] = (0, 255)
    channels: Literal[1, 3] = 1
    license: str = ""
    attribution: tuple[str, ...] = ()
    weights_checksum: int | None = None

    @classmethod
    def from_card(
        cls, card: ModelCard, precision: str, weights_checksum: int | None = None
    ) -> "ModelInfo":
        architecture = card.architecture
        feature_values = max(architecture.layer_channels) * architecture.feature_scale**2
        tile_size = (_TILE_VALUE_COUNT / max(feature_values, 3 * architecture.scale**2)) ** 0.5
        return cls(
            scale=architecture.scale,
            margin=architecture.margin,
            tile=min(int(tile_size), _MAX_TILE_SIZE),
            precision=precision,
            channels=3 if architecture.channels == 3 else 1,
            license=card.license,
            attribution=card.data,
            weights_checksum=weights_checksum,
        )


def _migrate_1_to_2(document: Document) -> Document:
    return {**document, "channels": 1}


MODEL_INFO_SCHEMA = Schema(ModelInfo, [_migrate_1_to_2])


def read_model_info(content: bytes) -> ModelInfo:
    """Raises `InputError` unless `content` is a TFLite file that mscsr exported."""
    # Imported here because training hosts may lack LiteRT.
    from ai_edge_litert.schema_py_generated import Model

    try:
        if Model.ModelBufferHasIdentifier(content, 0):
            model = Model.GetRootAs(content)
            for entry in map(model.Metadata, range(model.MetadataLength())):
                if entry.Name() == METADATA_NAME.encode():
                    document = model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
                    return MODEL_INFO_SCHEMA.decode(document)
    except SchemaError as error:
        raise InputError(f"its mscsr metadata is unusable ({error})") from error
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        pass
    raise InputError("not a TFLite model that mscsr exported")
