import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mscsr_tf import InputError
from mscsr_tf.specs.architecture import PRESETS
from mscsr_tf.specs.model_card import CARD_SCHEMA, ModelCard, TrainingRecord, read_card

CARD = ModelCard(
    PRESETS["fast"],
    "mixed",
    {"features": (-0.5, 1.0)},
    (TrainingRecord("x", 1, 2.0),),
    "p",
    ("d",),
    {"Set5": 1.0},
)
CARD_JSON = CARD_SCHEMA.encode(CARD).decode()


def test_card_round_trips():
    assert CARD_SCHEMA.decode(CARD_JSON) == CARD


def test_card_with_bom_and_crlf_reads_the_same(tmp_path):
    (tmp_path / "card.json").write_text(CARD_JSON, "utf-8-sig", newline="\r\n")
    assert read_card(tmp_path) == CARD


def test_newer_format_requests_upgrade(tmp_path):
    (tmp_path / "card.json").write_text(json.dumps({"format": CARD_SCHEMA.version + 1}))
    with pytest.raises(InputError, match="upgrade mscsr"):
        read_card(tmp_path)


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(st.data(), VALUES)
def test_corrupted_card_is_rejected_or_usable(tmp_path, data, value):
    fields = json.loads(CARD_JSON)
    fields["format"] = data.draw(st.integers(1, CARD_SCHEMA.version))
    target = data.draw(st.sampled_from([fields, fields["architecture"]]))
    target[data.draw(st.sampled_from(sorted(target)))] = value
    (tmp_path / "card.json").write_text(json.dumps(fields))
    try:
        card = read_card(tmp_path)
    except InputError as error:
        assert "card.json" in str(error)
    else:
        assert card.architecture.margin >= 2
