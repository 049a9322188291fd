import json

import numpy as np
import pytest
from helpers import load_photo_crop, save_image

from mscsr_tf import Upscaler
from mscsr_tf.evaluation.evaluate import make_pair
from mscsr_tf.evaluation.metrics import MAX_PSNR
from mscsr_tf.specs.model_directory import get_pretrained_directory

IMAGES = {"a": load_photo_crop(121, 130), "nested/b": load_photo_crop(120, 120, top=200)}


@pytest.fixture
def originals(tmp_path):
    for name, image in IMAGES.items():
        save_image(image, tmp_path / "hr" / f"{name}.png")
    return tmp_path / "hr"


@pytest.fixture
def compute_means(mscsr):
    """Runs `evaluate --json` at x2, and returns each label's means in the first directory."""

    def compute(*arguments):
        status, output, errors = mscsr("evaluate", *arguments, "--scale", 2, "--json")
        assert (status, errors) == (0, [])
        return {row["model"]: row["folders"][0]["mean"] for row in json.loads(output)["models"]}

    return compute


@pytest.mark.parametrize(("scale", "expected"), [(2, "33.68"), (3, "30.40"), (4, "28.43")])
def test_bicubic_on_set5(mscsr, set5, scale, expected):
    _, output, _ = mscsr("evaluate", set5, "--model", "bicubic", "--scale", scale)
    assert output.splitlines()[-1].split()[:2] == ["mean", expected]


def test_single_model_json_has_each_image_and_the_mean(mscsr, originals):
    report = json.loads(mscsr("evaluate", originals, "--model", "fast", "--scale", 2, "--json")[1])
    assert (report["model"], report["scale"], report["ibp"]) == ("fast", 2, 0)
    (directory,) = report["folders"]
    assert directory["folder"] == str(originals)
    assert [row["name"] for row in directory["pictures"]] == ["a.png", "nested/b.png"]
    for metric in ("psnr", "ssim", "rgb_psnr"):
        expected = np.mean([row[metric] for row in directory["pictures"]])
        assert directory["mean"][metric] == pytest.approx(expected)


def test_several_models_share_one_table_with_bicubic(mscsr, originals, compute_means):
    path = str(get_pretrained_directory("quality", 2))
    status, output, _ = mscsr("evaluate", originals, "--model", "fast", "--model", path)
    assert status == 0
    rows = {line.split()[0]: line.split()[1:] for line in output.splitlines()[2:]}
    assert list(rows) == ["bicubic", "fast", path]
    psnr = {model: compute_means(originals, "--model", model)[model]["psnr"] for model in rows}
    for model, row in rows.items():
        assert row[0] == f"{psnr[model]:.2f}"
        assert row[-1] == f"{psnr[model] - psnr['bicubic']:+.2f}"


@pytest.mark.parametrize("suffix", [".png", "x2.png", "_x2_tool.bmp"])
def test_captures_and_predictions_reproduce_computed_scores(
    originals, tmp_path, compute_means, suffix
):
    for name, image in IMAGES.items():
        lr, _ = make_pair(image, 2)
        save_image(lr, tmp_path / "lr" / f"{name}{suffix}")
        save_image(Upscaler("fast", 2)(lr), tmp_path / "sr" / f"{name}{suffix}")
    expected = compute_means(originals, "--model", "fast")["fast"]
    options = ["--captures", tmp_path / "lr", "--predictions", tmp_path / "sr"]
    means = compute_means(originals, "--model", "fast", *options, "--predictions", originals)
    assert means["fast"] == expected
    assert means[str(tmp_path / "sr")] == expected
    assert means[str(originals)]["psnr"] == MAX_PSNR


@pytest.mark.parametrize(
    ("option", "image", "message"),
    [
        (
            "--captures",
            make_pair(load_photo_crop(120, 130, left=122), 2)[0],
            "shifted by about x=-2.0",
        ),
        ("--captures", load_photo_crop(40, 43), "is 43x40; expected 65x60"),
        ("--predictions", load_photo_crop(60, 65), "is 65x60; expected 130x120"),
        ("--predictions", None, "expected one image named a in"),
    ],
)
def test_invalid_counterpart_excludes_the_image_from_every_mean(
    mscsr, originals, tmp_path, option, image, message
):
    lr, hr = make_pair(IMAGES["nested/b"], 2)
    save_image(lr if option == "--captures" else hr, tmp_path / "other/nested/b.png")
    if image is not None:
        save_image(image, tmp_path / "other/a.png")
    models = ["--model", "bicubic", "--model", "fast", "--scale", 2]
    status, output, errors = mscsr("evaluate", originals, option, tmp_path / "other", *models)
    assert status == 1
    assert "mean of 1" in output
    (error,) = errors
    assert message in error


def test_degradation_is_deterministic_and_changes_the_input(originals, compute_means):
    arguments = [originals, "--model", "bicubic"]
    degraded = compute_means(*arguments, "--degradation", "mixed")
    assert degraded == compute_means(*arguments, "--degradation", "mixed")
    assert degraded["bicubic"]["psnr"] != compute_means(*arguments)["bicubic"]["psnr"]


def test_perceptual_metrics_are_zero_only_for_the_originals(originals, compute_means, small_vgg16):
    means = compute_means(originals, "--predictions", originals, "--metrics", "lpips", "dists")
    for metric in ("lpips", "dists"):
        assert means[str(originals)][metric] == pytest.approx(0, abs=1e-9)
        assert means["bicubic"][metric] > 1e-4


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [(8, [], "too small"), (18, ["--metrics", "lpips"], "the scored area is 12x12")],
)
def test_small_image_is_reported_and_the_others_are_scored(
    mscsr, tmp_path, small_vgg16, size, options, message
):
    save_image(load_photo_crop(size, size), tmp_path / "small.png")
    save_image(load_photo_crop(size + 10, size + 10), tmp_path / "large.png")
    status, output, errors = mscsr("evaluate", tmp_path, "--scale", 3, *options)
    assert status == 1
    assert "large.png" in output
    assert f"small.png: {message}" in errors[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model fast", "add --scale"),
        ("--predictions sr", "add --scale"),
        ("--scale 2 --degradation typo", "'typo'"),
        ("--scale 2 --degradation mixed --captures lr", "not allowed with"),
        ("--scale 2 --degradation mixed --predictions sr", "with --captures"),
        ("--scale 2 --captures a --captures b", "one --captures for each"),
        ("--scale 2 --predictions bicubic", "the name of a model"),
        ("--scale 2 --metrics typo", "invalid choice"),
    ],
)
def test_invalid_options_print_one_error_line(mscsr, originals, options, message):
    status, _, errors = mscsr("evaluate", originals, *options.split())
    assert status != 0
    (error,) = errors
    assert message in error
