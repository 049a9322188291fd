import pytest

from mscsr_tf import Upscaler


@pytest.fixture(scope="session")
def luma_upscaler():
    return Upscaler("paper-shallow", 2, threads=2)


@pytest.fixture
def upscale(tmp_path):
    """Upscales a file with bicubic, which isolates the handling of files from the weights."""

    def run(source, suffix=".mp4", model="bicubic", scale=2, **options):
        target = tmp_path / "output" / f"upscaled{suffix}"
        upscaler = Upscaler(model, scale, threads=2)
        result = upscaler.upscale_file(source, target, overwrite=True, **options)
        run.dropped_metadata = result.dropped_metadata
        return target

    return run
