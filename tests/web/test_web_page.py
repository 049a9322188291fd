import json

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from helpers import ROOT, compute_absolute_difference, load_image, load_photo_crop, save_image
from PIL import Image

from mscsr_tf import Upscaler
from mscsr_tf.specs.model_directory import (
    get_pretrained_directory,
    get_tflite_path,
    list_pretrained_names,
)
from mscsr_tf.specs.tflite_metadata import METADATA_NAME

IMAGE_MODELS = [name for name in list_pretrained_names() if name != "video"]


@pytest.fixture
def page(page, site_url):
    requests = []
    page.context.on("request", lambda request: requests.append(request))
    page.goto(site_url)
    yield page
    for request in requests:
        assert request.method == "GET"
        assert request.url.removeprefix("blob:").startswith(site_url)


@pytest.fixture
def image_path(tmp_path):
    return save_image(load_photo_crop(24, 32), tmp_path / "a.png")


def wait_for_state(page):
    return page.wait_for_selector("[data-state=done], [data-state=failed]").get_attribute(
        "data-state"
    )


def wait_for_error(page):
    assert wait_for_state(page) == "failed"
    return page.inner_text("#error").replace("\xa0", " ")


def download_result(page):
    assert wait_for_state(page) == "done", page.inner_text("#error")
    with page.expect_download() as download:
        page.click("#download")
    return load_image(download.value.path())


def upscale_file(page, path):
    page.set_input_files("#picker", path)
    return download_result(page)


def serve_modified_model(page, path, metadata, red_offset=0):
    """Replace `fast` at x2 by a copy with other `metadata` fields and a red tint, and select it."""
    content = get_tflite_path(get_pretrained_directory("fast", 2), "int8").read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    (entry,) = (entry for entry in model.metadata if entry.name == METADATA_NAME.encode())
    original = json.loads(model.buffers[entry.buffer].data.tobytes())
    info = {key: original[key] for key in ("scale", "margin", "tile", "precision", "value_range")}
    model.buffers[entry.buffer].data = np.frombuffer(json.dumps(info | metadata).encode(), np.uint8)
    tensors = model.subgraphs[0].tensors
    for operator in model.subgraphs[0].operators:
        bias = tensors[operator.inputs[-1]]
        # The convolutions that feed depth-to-space have 2 x 2 phases of RGB.
        if bias.type == schema.TensorType.INT32 and list(bias.shape) == [12]:
            step = tensors[operator.outputs[0]].quantization.scale / bias.quantization.scale
            values = model.buffers[bias.buffer].data.view(np.int32)
            tinted = np.int32(values + np.tile([red_offset, 0, 0], 4) * step)
            bias.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT(tinted.view(np.uint8)))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    page.route("**/fast_x2.tflite", lambda route: route.fulfill(path=path))
    page.select_option("#model", "fast")
    return path


@pytest.mark.parametrize(
    ("model", "scale", "shape"),
    [("photo", 2, (60, 390)), ("fast", 3, (401, 391)), ("fast", 4, (1, 1))],
)
def test_download_matches_upscaler(page, tmp_path, model, scale, shape):
    page.select_option("#model", model)
    page.select_option("#scale", str(scale))
    actual = upscale_file(page, save_image(load_photo_crop(*shape), tmp_path / "a.b.png"))
    assert np.array_equal(actual[..., :3], Upscaler(model, scale)(load_photo_crop(*shape)))
    assert page.get_attribute("#download", "download") == f"a.b-x{scale}.png"


def test_every_image_model_is_offered_and_matches_upscaler(page, image_path):
    assert page.locator("#model option").all_inner_texts() == IMAGE_MODELS
    assert page.input_value("#model") == "photo"
    page.set_input_files("#picker", image_path)
    for model in IMAGE_MODELS:
        page.select_option("#model", model)
        assert np.array_equal(
            download_result(page)[..., :3], Upscaler(model)(load_image(image_path))
        )
        assert page.inner_text(".right .label") == f"{model} 2×"


def test_site_omits_video_model(serve_module, tmp_path, monkeypatch):
    assemble_site = serve_module["assemble_site"]
    monkeypatch.setitem(
        assemble_site.__globals__, "list_pretrained_names", lambda: ["fast", "video"]
    )
    assemble_site(tmp_path)
    assert {path.stem for path in tmp_path.glob("models/*.tflite")} == {
        f"fast_x{scale}" for scale in (2, 3, 4)
    }
    assert 'value="video"' not in (tmp_path / "index.html").read_text("utf-8")


def test_sample_is_credited_and_upscaled(page, site_directory):
    assert "NASA" in page.inner_text("#credit")
    page.select_option("#model", "fast")
    page.click("#sample")
    expected = Upscaler("fast")(load_image(site_directory / "sample.jpg"))
    # JPEG decoders may round differently.
    assert compute_absolute_difference(download_result(page)[..., :3], expected).mean() < 1


def test_format_1_metadata_is_read(page, tmp_path, image_path):
    model_path = serve_modified_model(page, tmp_path / "model.tflite", {"format": 1})
    actual = upscale_file(page, image_path)
    assert np.array_equal(actual[..., :3], Upscaler(model_path)(load_image(image_path)))


def test_unknown_metadata_format_is_refused(page, tmp_path, image_path):
    serve_modified_model(page, tmp_path / "model.tflite", {"format": 3})
    page.set_input_files("#picker", image_path)
    assert "format 3; expected 1 or 2" in wait_for_error(page)


def test_rgb_network_gives_luma_for_gray_and_alpha(page, tmp_path):
    metadata = {"format": 2, "channels": 3}
    upscaler = Upscaler(serve_modified_model(page, tmp_path / "model.tflite", metadata, 8))
    gray = load_photo_crop(40, 50)[..., 1]
    almost_gray = np.dstack([gray] * 3)
    almost_gray[-1, -1, 2] ^= 1
    tinted = upscale_file(page, save_image(almost_gray, tmp_path / "color.png"))
    assert tinted[..., 0].mean() > tinted[..., 1].mean() + 4

    actual = upscale_file(page, save_image(gray, tmp_path / "gray.png"))
    assert np.array_equal(actual[..., :3], np.dstack([upscaler(gray)] * 3))
    rgba = np.dstack([load_photo_crop(40, 50), gray])
    actual = upscale_file(page, save_image(rgba, tmp_path / "alpha.png"))
    assert np.array_equal(actual[..., 3], upscaler(rgba)[..., 3])


def test_cutout_keeps_opaque_and_transparent_alpha_and_matches_upscaler(page, tmp_path):
    # Wide enough for two tiles, with stripes that cross their boundary.
    rgb = np.tile(load_photo_crop(48, 240), (1, 2, 1))
    rows, columns = np.indices(rgb.shape[:2])
    rgba = np.dstack([rgb, np.uint8(255) * ((rows + columns) % 60 < 25)])
    page.select_option("#model", "fast")
    actual, expected = (
        upscale_file(page, save_image(rgba, tmp_path / "a.png")),
        Upscaler("fast")(rgba),
    )

    phase = ((rows + columns) % 60).repeat(2, axis=0).repeat(2, axis=1)
    assert (actual[(phase >= 2) & (phase < 23), 3] == 255).all()
    assert (actual[(phase >= 27) & (phase < 58), 3] == 0).all()
    assert np.array_equal(actual[..., 3], expected[..., 3])
    # A canvas premultiplies, which rounds the colors of translucent pixels.
    assert compute_absolute_difference(actual, expected)[actual[..., 3] > 127].mean() < 0.25


def test_exif_orientation_is_applied(page, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    actual = upscale_file(page, save_image(load_photo_crop(20, 30), tmp_path / "a.png", exif=exif))
    assert np.array_equal(actual[..., :3], Upscaler()(np.rot90(load_photo_crop(20, 30), -1)))


def test_same_file_can_be_selected_again(page, image_path):
    upscale_file(page, image_path)
    # A browser fires no change event for a path that the input still holds.
    assert page.input_value("#picker") == ""
    save_image(load_photo_crop(10, 12), image_path)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose an image").click()
    chooser.value.set_files(image_path)
    assert download_result(page).shape == (20, 24, 4)


def test_file_selected_during_page_load_is_upscaled(page, site_url, image_path):
    routes = []
    page.route("**/app.js", lambda route: routes.append(route))
    with page.expect_request("**/app.js"):
        page.goto(site_url, wait_until="commit")
    page.set_input_files("#picker", image_path)
    assert page.get_attribute("body", "data-state") == "empty"
    routes[0].continue_()
    assert download_result(page).shape == (48, 64, 4)


def test_new_selection_cancels_running_job(page, tmp_path, image_path):
    page.set_input_files(
        "#picker", save_image(np.tile(load_photo_crop(350, 350), (3, 3, 1)), tmp_path / "b.png")
    )
    page.wait_for_selector("#progress[value]")
    assert page.get_attribute("#download", "href") is None
    page.select_option("#scale", "3")
    actual = upscale_file(page, image_path)
    assert np.array_equal(actual[..., :3], Upscaler("photo", 3)(load_image(image_path)))


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [
        ("worker.js", "The LiteRT.js runtime"),
        ("core.js", "The LiteRT.js runtime"),
        ("*_internal.js", "The LiteRT.js runtime"),
        ("*.wasm", "The LiteRT.js runtime"),
        ("*.tflite", "The model"),
    ],
)
def test_failed_download_is_explained_and_can_be_retried(page, image_path, pattern, subject):
    page.context.route(f"**/{pattern}", lambda route: route.abort())
    page.set_input_files("#picker", image_path)
    assert wait_for_error(page).startswith(f"{subject} could not be")
    page.context.unroute(f"**/{pattern}")
    page.get_by_role("button", name="Try again").click()
    assert download_result(page).shape == (48, 64, 4)


def test_failed_script_download_offers_reload(page, image_path):
    page.route("**/upscale.js", lambda route: route.abort(), times=1)
    page.reload()
    assert "could not be downloaded" in wait_for_error(page)
    with page.expect_event("load"):
        page.get_by_role("button", name="Reload").click()
    assert upscale_file(page, image_path).shape == (48, 64, 4)


def test_controls_match_page_after_back(page, site_url, image_path):
    page.select_option("#model", "fast")
    page.select_option("#scale", "3")
    upscale_file(page, image_path)
    page.goto(f"{site_url}sample.jpg")
    page.go_back()
    selected_option = page.locator("#model option:checked")
    assert page.inner_text("#purpose") == selected_option.get_attribute("title")
    upscale_file(page, image_path)
    expected_label = f"{page.input_value('#model')} {page.input_value('#scale')}×"
    assert page.inner_text(".right .label") == expected_label


def test_size_limit_names_output_size_and_largest_scale_that_fits(page, tmp_path):
    page.select_option("#scale", "4")
    page.set_input_files("#picker", save_image(np.zeros((2, 5000), np.uint8), tmp_path / "a.png"))
    message = wait_for_error(page)
    assert "a.png is 5000 × 2, so at 4× the output would be 20000 × 8." in message
    assert message.endswith("3× fits.")
    page.get_by_role("button", name="Use 3×").click()
    assert download_result(page).shape == (6, 15000, 4)
    assert page.input_value("#scale") == "3"


def test_size_limit_says_when_no_scale_fits(page, tmp_path):
    page.set_input_files("#picker", save_image(np.zeros((5001, 5000), bool), tmp_path / "a.png"))
    assert "No scale fits" in wait_for_error(page)
    assert page.is_hidden("#recovery")


def test_animation_is_upscaled_only_on_request(page, tmp_path):
    first_frame = load_photo_crop(16, 16)
    # The content decides, not the suffix.
    options = {"format": "PNG", "append_images": [Image.fromarray(255 - first_frame)]}
    page.set_input_files(
        "#picker", save_image(first_frame, tmp_path / "a.jpg", save_all=True, **options)
    )
    assert wait_for_error(page).startswith("a.jpg is an animation")
    page.get_by_role("button", name="Upscale the first frame").click()
    assert np.array_equal(download_result(page)[..., :3], Upscaler()(first_frame))
    assert "first frame" in page.inner_text("#status")


def test_dropped_non_image_is_named_as_text(page):
    transfer = page.evaluate_handle(
        "() => { const t = new DataTransfer(); t.items.add(new File(['x'], '<b>a.png')); return t }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})
    assert wait_for_error(page).startswith("<b>a.png is not an image")


def test_lock_file_names_no_registry():
    assert "://" not in (ROOT / "export/web/package-lock.json").read_text()
