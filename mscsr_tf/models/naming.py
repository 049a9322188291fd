"""Layer names. They are stored: the keys of a card's `int8_ranges` derive from them."""

SKIP_LAYER = "bicubic"
LAST_LAYER = "reconstruction"


def get_layer_name(index: int) -> str:
    return f"layer_{index}"
