import shlex

import pytest
from training_helpers import FIXTURES, RGB

from mscsr_tf import InputError
from mscsr_tf.cli.train_options import parse_options
from mscsr_tf.specs.model_card import ModelCard, write_card
from mscsr_tf.specs.training_config import DEFAULT_LOSS_WEIGHTS, SETTINGS_SCHEMA, RunSettings
from mscsr_tf.training.config import read_settings, resolve_config

TOML = """\
model = "quality"
data = ["photos/", "my scans"]
learning-rate = 3e-3
batch_size = 4
minutes = 5
mixed-precision = true
learned_skip = false
recipe = "perceptual"

[loss-weights]
adversarial = 0.01
"""
ARGUMENTS = shlex.split(
    "--model quality --learning-rate 0.003 --batch-size 4 --minutes 5 --mixed-precision "
    "--no-learned-skip --recipe perceptual --loss-weights adversarial=0.01 --data photos 'my scans'"
)


def resolve_arguments(*arguments):
    return resolve_config(parse_options([str(argument) for argument in arguments]))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_toml_equals_command_line(tmp_path, encoding, newline):
    (tmp_path / "a.toml").write_text(TOML, encoding, newline=newline)
    assert parse_options(["--config", str(tmp_path / "a.toml")]) == parse_options(ARGUMENTS)
    config = resolve_arguments("--config", tmp_path / "a.toml")
    assert config.loss_weights == DEFAULT_LOSS_WEIGHTS | {"adversarial": 0.01}
    assert not config.architecture.learned_skip


def test_settings_file_repeats_its_run(tmp_path):
    expected = resolve_arguments(*ARGUMENTS, "--scale", 3, "--data", "caf\udce9")
    path = tmp_path / "settings.json"
    path.write_bytes(SETTINGS_SCHEMA.encode(RunSettings.from_config(expected, "", None)))
    assert resolve_arguments("--config", path) == expected


def test_format_1_settings_file_repeats_its_run():
    path = FIXTURES / "run-format-1/settings.json"
    assert resolve_arguments("--config", path) == read_settings(path).get_config()
    assert resolve_arguments("--config", path, "--scale", 4).architecture.scale == 4


def test_command_line_overrides_config_file(tmp_path):
    (tmp_path / "a.toml").write_text(TOML)
    options = ["--steps", 7, "--recipe", "default", "--no-mixed-precision"]
    config = resolve_arguments(*options, "--config", tmp_path / "a.toml")
    assert (config.steps, config.minutes, config.batch_size) == (7, None, 4)
    assert (config.recipe, config.loss_weights, config.mixed_precision) == ("default", None, False)


def test_warm_start_inherits_from_card(tmp_path):
    write_card(tmp_path, ModelCard(RGB, "web", {"layer_0": (-1, 1)}, recipe="perceptual"))
    config = resolve_arguments("--from", tmp_path)
    assert (config.architecture, config.degradation) == (RGB, "web")
    assert (config.int8, config.recipe) == (True, "perceptual")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("steps = ", "line 1|end of document"),
        ("stepz = 3", "stepz"),
        ('steps = "many"', "--steps"),
        ("steps = 1\nminutes = 1", "not allowed"),
        ("[train]\nsteps = 1", r"\[train\]"),
        ('config = "a.toml"', "another"),
    ],
)
def test_invalid_toml_error_names_file_and_cause(tmp_path, content, expected):
    (tmp_path / "a.toml").write_text(content)
    with pytest.raises(InputError, match=rf"a\.toml: .*({expected})"):
        resolve_arguments("--config", tmp_path / "a.toml")
