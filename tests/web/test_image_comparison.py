"""The <image-comparison> element, on both pages."""

import io

import numpy as np
import pytest
from helpers import compute_absolute_difference, load_photo_crop, save_image
from PIL import Image

from mscsr_tf import Upscaler
from mscsr_tf.cli import main

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 640}
# At x4, larger than both viewports.
LR = load_photo_crop(256, 384)
SCALE = 4


@pytest.fixture(scope="module", params=["browser page", "compare"])
def loaded_page(request, create_page, tmp_path_factory):
    image_path = save_image(LR, tmp_path_factory.mktemp("comparison") / "a.png")
    with create_page() as page:
        if request.param == "compare":
            output_path = image_path.with_suffix(".html")
            arguments = [image_path, "--model", "fast", "--scale", SCALE, "-o", output_path]
            assert main(["compare", *map(str, arguments)]) == 0
            page.goto(output_path.as_uri())
        else:
            page.goto(request.getfixturevalue("site_url"))
            page.select_option("#model", "fast")
            page.select_option("#scale", str(SCALE))
            page.set_input_files("#picker", image_path)
            page.wait_for_selector("[data-state=done]")
        yield page


@pytest.fixture
def page(loaded_page):
    resize_viewport(loaded_page, DESKTOP)
    return loaded_page


@pytest.fixture(scope="module")
def expected_sr():
    return Upscaler("fast", SCALE)(LR)


def resize_viewport(page, size):
    page.set_viewport_size(size)
    page.locator("image-comparison").evaluate("(element) => element.resetView()")


def get_box(page, selector):
    return page.locator(selector).bounding_box()


def get_center(page, selector):
    box = get_box(page, selector)
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def get_divider_percent(page):
    return int(page.get_by_role("slider").get_attribute("aria-valuenow"))


def get_image_point(page, point):
    """The output pixel at viewport coordinates `point`."""
    box = get_box(page, ".right img")
    return (np.array(point) - [box["x"], box["y"]]) * LR.shape[1] * SCALE / box["width"]


def click_zoom(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def capture_region(page, x, y, size=100):
    png = page.screenshot(clip={"x": x, "y": y, "width": size, "height": size})
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def drag_mouse(page, start, offset):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*(start + offset), steps=3)
    page.mouse.up()


def drag_fingers(page, starts, offsets):
    session = page.context.new_cdp_session(page)
    for fraction in np.linspace(0, 1, 5):
        points = [{"x": x, "y": y} for x, y in np.add(starts, fraction * np.array(offsets))]
        event_type = "touchMove" if fraction else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()


def assert_inside(box, container):
    for axis, dimension in (("x", "width"), ("y", "height")):
        start = container.get(axis, 0)
        assert box[axis] >= start
        assert box[axis] + box[dimension] <= start + container[dimension]


def test_actual_size_shows_both_images_around_visible_divider(page, expected_sr):
    click_zoom(page, "100%")
    x, y = get_center(page, ".handle").astype(int).tolist()
    assert x == DESKTOP["width"] / 2

    def capture_with_expected(left):
        column, row = get_image_point(page, (left, y)).round().astype(int)
        return capture_region(page, left, y), expected_sr[row : row + 100, column : column + 100]

    assert np.array_equal(*capture_with_expected(x + 40))
    # The left side is another upsampling of the same region.
    assert 0 < compute_absolute_difference(*capture_with_expected(x - 140)).mean() < 10


def test_zoom_buttons_keep_frame_center_fixed(page):
    center = get_center(page, ".frame")
    click_zoom(page, "200%")
    assert get_image_point(page, center) == pytest.approx([768, 512], abs=1)
    drag_mouse(page, center + 100, [120, -80])
    assert get_image_point(page, center) == pytest.approx([768 - 60, 512 + 40], abs=1)
    click_zoom(page, "400%")
    assert get_image_point(page, center) == pytest.approx([768 - 60, 512 + 40], abs=1)
    assert get_box(page, ".right img")["width"] == 4 * 1536
    assert get_box(page, ".left img") == get_box(page, ".right img")


def test_panning_stops_at_image_edge_and_leaves_divider(page):
    click_zoom(page, "100%")
    drag_mouse(page, np.array([100.0, 200.0]), [1000, 500])
    frame = get_box(page, ".frame")
    assert get_image_point(page, (frame["x"], frame["y"])) == pytest.approx([0, 0], abs=1)
    assert get_center(page, ".handle")[0] == DESKTOP["width"] / 2
    page.press(".frame", "ArrowRight")
    assert get_box(page, ".right img")["x"] == -80


def test_wheel_zooms_about_pointer(page):
    click_zoom(page, "100%")
    expected = get_image_point(page, (300, 300))
    page.mouse.move(300, 300)
    page.mouse.wheel(0, -300)
    page.wait_for_selector("image-comparison.magnified")
    assert get_image_point(page, (300, 300)) == pytest.approx(expected, abs=1)
    assert page.locator(".zoom [aria-pressed=true]").inner_text() == "200%"


@pytest.mark.parametrize("zoom", ["Fit", "100%"])
def test_finger_drags_divider(page, zoom):
    resize_viewport(page, PHONE)
    click_zoom(page, zoom)
    image_box = get_box(page, ".right img")
    drag_fingers(page, [get_center(page, ".handle")], [(-90, 10)])
    assert get_divider_percent(page) == 25
    assert get_box(page, ".right img") == image_box


def test_pinch_zooms_without_moving_divider(page):
    resize_viewport(page, PHONE)
    y = get_center(page, ".frame")[1]
    drag_fingers(page, [(130, y), (230, y)], [(-50, 0), (50, 0)])
    assert get_box(page, ".right img")["width"] == pytest.approx(2 * PHONE["width"], abs=2)
    assert get_divider_percent(page) == 50


@pytest.mark.parametrize(("key", "side"), [("Home", "right"), ("End", "left")])
def test_divider_at_end_shows_only_that_image_and_its_label(page, key, side):
    click_zoom(page, "100%")
    page.get_by_role("slider").press(key)
    assert_inside(get_box(page, ".handle"), get_box(page, ".frame"))
    for selector in (".left .label", ".right .label"):
        assert_inside(get_box(page, selector), get_box(page, ".right img"))
        # Hit testing honors clip-path, so it finds the pane that is painted.
        visible_pane = page.evaluate(
            "([x, y]) => document.elementFromPoint(x, y).closest('.pane').className",
            get_center(page, selector).tolist(),
        )
        assert visible_pane == f"pane {side}"
    assert page.inner_text(".left .label") in ("Original", "bicubic")
    assert page.inner_text(".right .label").startswith("fast")


def test_arrow_key_moves_divider_by_five_percent(page):
    stage = get_box(page, ".stage")
    page.mouse.click(stage["x"] + stage["width"] / 4, stage["y"] + 100)
    assert get_divider_percent(page) == 25
    page.keyboard.press("ArrowRight")
    assert get_divider_percent(page) == 30
    page.get_by_role("slider").press("ArrowLeft")
    assert get_center(page, ".handle")[0] == pytest.approx(stage["x"] + stage["width"] / 4, abs=1)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE, {"width": 740, "height": 360}])
def test_every_control_fits_viewport(page, viewport):
    resize_viewport(page, viewport)
    controls = page.locator("select, button, #download, .handle, .right img").filter(visible=True)
    assert controls.count() >= 8
    for control in controls.all():
        assert_inside(control.bounding_box(), viewport)
    scroll_size = page.locator("html").evaluate("(root) => [root.scrollWidth, root.scrollHeight]")
    assert scroll_size == [viewport["width"], viewport["height"]]
