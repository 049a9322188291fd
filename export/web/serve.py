"""Assemble the page as a static site, and serve it on the loopback interface."""

import argparse
import contextlib
import html
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template

from PIL import Image

from mscsr_tf.evaluation.comparison_page import STATIC_DIRECTORY
from mscsr_tf.imaging.sample_images import get_sample_image_path
from mscsr_tf.specs.architecture import SCALES
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.specs.model_directory import (
    DEFAULT_MODEL,
    DEFAULT_VIDEO_MODEL,
    PRETRAINED_DIRECTORY,
    get_pretrained_directory,
    get_tflite_path,
    list_pretrained_names,
)

WEB_DIRECTORY = Path(__file__).resolve().parent
LITERT_DIRECTORY = WEB_DIRECTORY / "node_modules" / "@litertjs"


class RequestHandler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        # Otherwise a browser mixes cached scripts and models with those of a newer site.
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()


def assemble_site(site_directory: Path) -> None:
    """Write the page, LiteRT.js, every pretrained image model and the sample image."""
    shutil.copytree(WEB_DIRECTORY / "page", site_directory, dirs_exist_ok=True)
    for name in ("common.css", "image_comparison.js"):
        shutil.copy(STATIC_DIRECTORY / name, site_directory)
    _copy_runtime(site_directory / "litert")
    names = [name for name in list_pretrained_names() if name != DEFAULT_VIDEO_MODEL]
    _copy_models(names, site_directory / "models")
    _write_sample_image(site_directory / "sample.jpg")
    index_path = site_directory / "index.html"
    index = Template(index_path.read_text("utf-8")).substitute(
        model_options="".join(map(_format_model_option, names)),
        scale_options="".join(f'<option value="{scale}">{scale}×</option>' for scale in SCALES),
    )
    index_path.write_text(index, "utf-8")


def _copy_runtime(output_directory: Path) -> None:
    if not LITERT_DIRECTORY.is_dir():
        npm = shutil.which("npm") or sys.exit("LiteRT.js comes from npm: install Node.js 26.")
        if subprocess.run([npm, "ci"], cwd=WEB_DIRECTORY).returncode:
            sys.exit(f"`npm ci` failed in {WEB_DIRECTORY}. It needs Node.js 26 or later.")
    unused = shutil.ignore_patterns("*jspi*", "*threaded*")
    shutil.copytree(
        LITERT_DIRECTORY / "core/wasm", output_directory, ignore=unused, dirs_exist_ok=True
    )
    shutil.copy(LITERT_DIRECTORY / "wasm-utils/dist/index.js", output_directory / "wasm_utils.js")
    # Import maps don't apply in workers, so the one bare specifier becomes a relative one.
    core = (LITERT_DIRECTORY / "core/dist/index.js").read_bytes()
    core = core.replace(b'"@litertjs/wasm-utils"', b'"./wasm_utils.js"')
    (output_directory / "core.js").write_bytes(core)


def _copy_models(names: list[str], output_directory: Path) -> None:
    output_directory.mkdir(exist_ok=True)
    for name in names:
        for scale in SCALES:
            path = get_tflite_path(get_pretrained_directory(name, scale), "int8")
            shutil.copy(path, output_directory / f"{name}_x{scale}.tflite")
    # The files beside the model directories hold the weights' terms and attribution.
    for path in filter(Path.is_file, PRETRAINED_DIRECTORY.iterdir()):
        shutil.copy(path, output_directory)


def _format_model_option(name: str) -> str:
    purpose = html.escape(read_card(get_pretrained_directory(name, SCALES[0])).purpose)
    selected = " selected" if name == DEFAULT_MODEL else ""
    return f'<option value="{name}" title="{purpose}"{selected}>{name}</option>'


def _write_sample_image(path: Path) -> None:
    """A small JPEG, as found on the web. index.html has the credit."""
    with Image.open(get_sample_image_path("astronaut.png")) as image:
        image.resize((320, 320), Image.Resampling.LANCZOS).save(path, quality=85)


def create_server(
    site_directory: Path, port: int, handler: type[RequestHandler] = RequestHandler
) -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", port), partial(handler, directory=site_directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="(default: 8000)")
    port = parser.parse_args().port
    assemble_site(WEB_DIRECTORY / "site")
    try:
        server = create_server(WEB_DIRECTORY / "site", port)
    except (OSError, OverflowError) as error:
        sys.exit(f"Can't listen on port {port} ({error}): select another with --port.")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Open http://127.0.0.1:{server.server_port}/ (Ctrl-C stops the server)", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
