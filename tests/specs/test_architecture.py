import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mscsr_tf import Architecture, InputError
from mscsr_tf.specs.architecture import PRESETS, find_architecture, parse_notation


@pytest.mark.parametrize(
    ("notation", "weight_count"),
    # Table 1, whose third row misprints equation 8's result as 123,600.
    [("9-5-5", 324_352), ("13-7-5", 636_160), ("{5,9,13}-5-5", 121_600), ("{5,9,13}-7-5", 219_904)],
)
def test_weight_counts_match_table_1(notation, weight_count):
    assert find_architecture(notation).weight_count == weight_count


@pytest.mark.parametrize(
    "notation",
    [
        "",
        "5",
        "{5,9",
        "5,9,13-7-5",
        "4-5-5",
        "{5,5}-5",
        "9-{3,5}",
        "33-5",
        "0-5",
        "9--5",
        "9 5-5",
        "fats",
    ],
)
def test_invalid_notation_error_shows_valid_example(notation):
    with pytest.raises(InputError, match=r"\{5,9,13\}-7-5"):
        find_architecture(notation)


def test_notation_ignores_spaces_and_size_order():
    assert parse_notation(" { 13, 5, 9 } - 7 - 5\n") == ((5, 9, 13), (7,), (5,))


def test_depth_repeats_or_drops_the_first_hidden_layer():
    deep = PRESETS["paper-deep"]
    assert deep.with_overrides(depth=3).notation == "{5,7,9}-{5,7,9}-{5,7,9}-5-5"
    assert deep.with_overrides(depth=1).notation == "{5,7,9}-5-5"
    assert deep.with_overrides(depth=2) == deep
    assert PRESETS["fast"].with_overrides(depth=0).notation == "{3,5}-1"


@pytest.mark.parametrize(
    "overrides",
    [
        {"scale": 5},
        {"width": 0},
        {"width": 10**6},
        {"depth": -1},
        {"depth": 10**9},
        {"channels": 2},
        {"hidden_kernels": "round"},
    ],
)
def test_out_of_range_fields_raise_error(overrides):
    with pytest.raises(InputError, match="Expected"):
        PRESETS["fast"].with_overrides(**overrides)


@pytest.mark.parametrize(
    "overrides", [{"channels": 3}, {"learned_skip": True}, {"hidden_kernels": "alternating"}]
)
def test_paper_form_rejects_compact_options(overrides):
    with pytest.raises(InputError, match="luma only"):
        PRESETS["paper-shallow"].with_overrides(**overrides)


@pytest.mark.parametrize(("depth", "margin"), [(0, 2), (1, 3), (2, 3), (3, 4), (21, 13)])
def test_alternating_kernels_grow_margin_every_second_layer(depth, margin):
    architecture = Architecture(
        "compact", ((3, 5), *[(3,)] * depth, (1,)), 4, hidden_kernels="alternating"
    )
    assert architecture.margin == margin
    assert architecture.kernel_shapes[1:-1] == ([[(1, 3)], [(3, 1)]] * depth)[:depth]


@settings(max_examples=400)
@given(
    st.text("{},-13579 ٣²\n", max_size=16)
    | st.from_regex(r"(\{3,[1-9]\}-|[1-9]-){1,4}5", fullmatch=True)
)
def test_any_notation_is_rejected_or_round_trips(text):
    with contextlib.suppress(InputError):
        architecture = find_architecture(text)
        assert find_architecture(architecture.notation) == architecture
