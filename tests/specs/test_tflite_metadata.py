import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mscsr_tf import InputError
from mscsr_tf.specs.model_directory import find_card
from mscsr_tf.specs.tflite_metadata import read_model_info

MODEL_DIRECTORY, CARD = find_card("fast", 3)
CONTENT = (MODEL_DIRECTORY / "int8.tflite").read_bytes()


def test_file_states_scale_margin_range_and_channels():
    info = read_model_info(CONTENT)
    assert (info.scale, info.margin, info.value_range) == (3, CARD.architecture.margin, (0, 255))
    assert info.channels == CARD.architecture.channels


@pytest.mark.parametrize(
    "content",
    [b"", b"hello, this is text", CONTENT[:60], CONTENT.replace(b"mscsr", b"other")],
    ids=len,
)
def test_other_files_raise_error(content):
    with pytest.raises(InputError, match="not a TFLite model that mscsr exported"):
        read_model_info(content)


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, 600), st.integers(0, 255), max_size=6))
def test_corrupted_file_raises_only_input_error(changes):
    content = bytearray(CONTENT)
    for position, value in changes.items():
        content[position] = value
    with contextlib.suppress(InputError):
        assert read_model_info(bytes(content)).scale in (2, 3, 4)
