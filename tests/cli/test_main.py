import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

from mscsr_tf import __version__
from mscsr_tf.cli.options import format_command
from mscsr_tf.cli.parser import COMMANDS
from mscsr_tf.cli.process import expand_wildcards
from mscsr_tf.specs.model_directory import list_pretrained_names


def run_with_fake_library(tmp_path, name, source, *arguments):
    (tmp_path / f"{name}.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "mscsr_tf", *map(str, arguments)],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


def test_version_option_prints_version(mscsr):
    assert mscsr("--version") == (0, f"mscsr {__version__}\n", [])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ModuleNotFoundError('absent', name='tensorflow')", "is not installed"),
        (
            "raise AttributeError('numpy has no\\nfloat_')",
            "is installed but fails to import (numpy has no float_)",
        ),
    ],
)
def test_unusable_library_prints_one_error_line(tmp_path, source, cause):
    arguments = ["export", "fast", "--scale", 2, "--format", "savedmodel", "-o", "exported"]
    result = run_with_fake_library(tmp_path, "tensorflow", source, *arguments)
    assert result.returncode == 1
    assert result.stderr == (
        f'mscsr: tensorflow {cause}. In a checkout of mscsr, run: pip install ".[train]"\n'
    )


def test_train_command_starts_without_litert(tmp_path):
    result = run_with_fake_library(tmp_path, "ai_edge_litert", "raise OSError", "train", "--help")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_and_model_names(mscsr, command):
    status, output, _ = mscsr(*command.split(), "--help")
    assert status == 0
    assert f"mscsr {command}" in output.partition("examples:")[2]
    assert ", ".join(list_pretrained_names()) in output


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("up", "upscale"),
        ("upscale --wr", "--wrap"),
        ("upscale --model ph", "photo"),
        ("upscale RE", "README.md"),
    ],
)
def test_bash_completion(mscsr, words, expected):
    script = mscsr("--completion", "bash")[1] + (
        f"\nCOMP_WORDS=(mscsr {words}); COMP_CWORD={len(words.split())}"
        '\n_shtab_mscsr; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.check_output(["bash"], input=script, cwd=ROOT, text=True).strip() == expected


def test_models_prints_one_row_per_model(mscsr):
    table = mscsr("models")[1].partition("\n\n")[0].splitlines()
    assert [row.split()[0] for row in table] == ["NAME", *list_pretrained_names()]


def test_models_prints_card_of_named_model(mscsr):
    output = mscsr("models", "fast")[1]
    assert re.findall(r"^  x(\d), ", output, re.MULTILINE) == ["2", "3", "4"]
    assert "Data: " in output


def test_wildcards_expand_with_literal_brackets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a[1].jpg", "a1.jpg", "b.png"):
        (tmp_path / name).touch()
    arguments = ["*.jpg", "a[1].*", "?.png", "*.gif", "-o", "-"]
    expected = ["a1.jpg", "a[1].jpg", "a[1].jpg", "b.png", "*.gif", "-o", "-"]
    assert expand_wildcards(arguments) == expected


@pytest.mark.parametrize(
    ("platform", "argument", "expected"),
    [
        ("linux", "it's $x", "'it'\"'\"'s $x'"),
        ("win32", r"runs\mine", r"runs\mine"),
        ("win32", "my runs\\", r'"my runs\\"'),
        ("win32", "a&b", '"a&b"'),
        ("win32", "it's $x", "'it''s $x'"),
    ],
)
def test_format_command_quotes_for_platform(monkeypatch, platform, argument, expected):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        actual = format_command(["mscsr", argument])
    assert actual == f"mscsr {expected}"
