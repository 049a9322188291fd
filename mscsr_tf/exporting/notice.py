"""The license and attribution that an export carries, as text."""

from mscsr_tf.specs.model_card import ModelCard


def format_notice(card: ModelCard) -> str:
    architecture = card.architecture
    lines = [
        f"An mscsr model that upscales by {architecture.scale}: {architecture}.",
        f"License of the weights: {card.license or 'not stated'}",
        "Training data:" if card.data else "Training data: not stated",
        *(f"- {source}" for source in card.data),
    ]
    return "\n".join(lines) + "\n"
