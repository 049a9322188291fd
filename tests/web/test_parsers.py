"""The page's two binary parsers, against Pillow and LiteRT's Python schema, and fuzzed."""

import base64
import io

import pytest
from helpers import create_noise
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mscsr_tf.specs.model_directory import get_pretrained_directory, get_tflite_path
from mscsr_tf.specs.tflite_metadata import read_model_info

ANIMATION_FORMATS = ["GIF", "PNG", "WEBP", "AVIF"]
MODEL_CONTENT = get_tflite_path(get_pretrained_directory("fast", 3), "int8").read_bytes()

# Calls the parser on seeded corruptions and truncations, and returns the distinct error messages.
_FUZZ_SCRIPT = """
  const messages = new Set();
  let state = 1;
  const getRandomInt = (limit) => (state = (state * 48271) % 2147483647) % limit;
  for (let index = 0; index < 1000; index++) {
    const mutated = bytes.slice(0, index % 4 ? bytes.length : getRandomInt(bytes.length));
    for (let count = 0; count < 4; count++) mutated[getRandomInt(400)] = getRandomInt(256);
    try { parse(mutated); } catch (error) { messages.add(error.message); }
  }
  return [...messages];
"""


@pytest.fixture(scope="module")
def call_parser(create_page, site_url):
    with create_page() as page:
        page.goto(site_url)

        def call(module, function, content, script="return parse(bytes);"):
            return page.evaluate(
                f"""async (text) => {{
                  const parse = (await import("./{module}")).{function};
                  const bytes = Uint8Array.fromBase64(text);
                  {script}
                }}""",
                base64.b64encode(content).decode(),
            )

        yield call


def encode_frames(format_name, frame_count, size=9, **options):
    frames = [
        Image.fromarray(create_noise(size, size, 3, seed=seed)) for seed in range(frame_count)
    ]
    buffer = io.BytesIO()
    frames[0].save(buffer, format_name, append_images=frames[1:], **options)
    return buffer.getvalue()


@pytest.mark.parametrize("format_name", ANIMATION_FORMATS)
@given(frame_count=st.integers(1, 3), size=st.integers(4, 40), comment=st.binary(max_size=600))
def test_is_animated_matches_frame_count(call_parser, format_name, frame_count, size, comment):
    content = encode_frames(format_name, frame_count, size, comment=comment, loop=0)
    assert call_parser("animation.js", "isAnimated", content) == (frame_count > 1)


@pytest.mark.parametrize("format_name", ["JPEG", "BMP"])
def test_still_formats_are_not_animated(call_parser, format_name):
    assert call_parser("animation.js", "isAnimated", encode_frames(format_name, 1)) is False


@pytest.mark.parametrize("format_name", ANIMATION_FORMATS)
def test_is_animated_never_throws_on_corrupt_files(call_parser, format_name):
    content = encode_frames(format_name, 2)
    assert call_parser("animation.js", "isAnimated", content, _FUZZ_SCRIPT) == []


def test_read_model_info_matches_python(call_parser):
    actual = call_parser("model_file.js", "readModelInfo", MODEL_CONTENT)
    expected = read_model_info(MODEL_CONTENT)
    for key in ("scale", "margin", "tile"):
        assert actual[key] == getattr(expected, key)


def test_read_model_info_explains_corrupt_files(call_parser):
    messages = call_parser("model_file.js", "readModelInfo", MODEL_CONTENT, _FUZZ_SCRIPT)
    assert messages
    assert all(message.startswith("The model file") for message in messages)
