import json

import pytest
from training_helpers import RGB

from mscsr_tf.specs.checkpoint_state import CHECKPOINT_SCHEMA, CheckpointState, LogRow
from mscsr_tf.specs.model_card import CARD_SCHEMA, ModelCard, TrainingRecord
from mscsr_tf.specs.schema import SchemaError
from mscsr_tf.specs.tflite_metadata import MODEL_INFO_SCHEMA, ModelInfo
from mscsr_tf.specs.training_config import SETTINGS_SCHEMA, RunSettings

CARD = ModelCard(RGB, training=(TrainingRecord("python train.py", 1, 2.0),))
RECORDS = {
    "card": (CARD_SCHEMA, CARD),
    # The surrogate stands for a file name that is not valid UTF-8.
    "settings": (SETTINGS_SCHEMA, RunSettings(RGB, ("caf\udce9",), steps=1, options={"steps": 1})),
    "checkpoint": (CHECKPOINT_SCHEMA, CheckpointState("{}", log=[LogRow(0, 0, 0, None, 30, 29)])),
    "tflite": (MODEL_INFO_SCHEMA, ModelInfo.from_card(CARD, "int8")),
}


@pytest.mark.parametrize("name", RECORDS)
def test_record_round_trips(name):
    schema, record = RECORDS[name]
    assert schema.decode(schema.encode(record)) == record


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("card", ["purpose"], 3),
        ("card", ["architecture"], 3),
        ("card", ["architecture", "width"], "wide"),
        ("card", ["training", 0, "steps"], "many"),
        ("settings", ["steps"], "10"),
        ("settings", ["data"], "photos"),
        ("settings", ["architecture"], None),
        ("checkpoint", ["step"], 1.5),
        ("checkpoint", ["log", 0, "psnr"], None),
        ("tflite", ["margin"], -1),
        ("tflite", ["precision"], 8),
    ],
)
def test_error_names_mistyped_field(name, path, value, version):
    schema, record = RECORDS[name]
    parent = document = json.loads(schema.encode(record)) | {"format": version}
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    with pytest.raises(SchemaError, match=rf"\.{path[-1]}`"):
        schema.decode(json.dumps(document))


@pytest.mark.parametrize("version", [1, 2])
def test_error_names_missing_field(version):
    with pytest.raises(SchemaError, match="architecture"):
        CARD_SCHEMA.decode(json.dumps({"format": version}))


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("content", ["", "[]", '{"format": 99}', "[" * 10**6], ids=len)
def test_malformed_document_raises_schema_error(name, content):
    with pytest.raises(SchemaError):
        RECORDS[name][0].decode(content)
