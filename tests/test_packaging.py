import ast
import shutil
import subprocess
import sys
import zipfile
from configparser import ConfigParser
from importlib.metadata import packages_distributions

import pytest
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

MAX_WHEEL_BYTES = 40_000_000
# Extras that the lock file omits.
UNLOCKED_EXTRAS = {"gpu", "benchmarks"}


def read_requirements(excluded_extras=()):
    config = ConfigParser()
    config.read(ROOT / "setup.cfg")
    extras = config["options.extras_require"]
    blocks = [extras[name] for name in extras if name not in excluded_extras]
    lines = "\n".join([config["options"]["install_requires"], *blocks]).splitlines()
    return [Requirement(line) for line in lines if line]


def iter_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("directories", "excluded_extras"),
    [(["mscsr_tf"], {"dev", "benchmarks"}), (["tests", "benchmarks", "docs"], set())],
)
def test_every_imported_package_is_declared(directories, excluded_extras):
    declared = {canonicalize_name(item.name) for item in read_requirements(excluded_extras)}
    paths = [path for directory in directories for path in (ROOT / directory).rglob("*.py")]
    local_modules = {
        part for path in paths for part in path.relative_to(ROOT).with_suffix("").parts
    }
    if directories == ["mscsr_tf"]:
        local_modules = set()
    distributions = {"cv2": ["opencv-contrib-python-headless"], **packages_distributions()}
    undeclared = {
        f"{module} in {path.relative_to(ROOT)}"
        for path in paths
        for module in iter_imported_modules(path)
        if module not in {*sys.stdlib_module_names, *local_modules, "mscsr_tf"}
        and declared.isdisjoint(map(canonicalize_name, distributions.get(module, [module])))
    }
    assert not undeclared


def test_lock_file_satisfies_the_declared_ranges():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    for requirement in read_requirements(UNLOCKED_EXTRAS):
        if requirement.name != "mscsr":
            version = versions.get(canonicalize_name(requirement.name))
            assert version, f"{requirement} is not locked: run `make lock`"
            assert version in requirement.specifier, f"{requirement}: run `make lock`"


def test_wheel_has_every_module_data_file_and_model(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__", ".*", "[0-9]*")
    for name in ("mscsr_tf", "saved_models"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=ignore)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        path.relative_to(tmp_path).as_posix().replace("saved_models/", "mscsr_tf/saved_models/")
        for pattern in ("mscsr_tf/**/*", "saved_models/*/*")
        for path in tmp_path.glob(pattern)
        if path.is_file()
    }
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    result = subprocess.run([sys.executable, "-c", build], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not expected - set(archive.namelist())
    assert wheel.stat().st_size < MAX_WHEEL_BYTES
