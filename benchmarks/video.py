"""Quality and speed of a model on compressed video at x2, beside its peers.

    python benchmarks/video.py quality speed command --images B100_DIRECTORY \\
        --artcnn ArtCNN_C4F32.onnx --previous-photo PHOTO_X2_DIRECTORY

The clips are pans over still images, encoded by the ffmpeg program with x264's default preset.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from measuring import (
    MSCSR,
    describe_cpu,
    format_milliseconds,
    measure_median_latency,
    measure_time_and_memory,
    print_table,
    run_command,
)
from peers import load_onnx
from PIL import Image

from mscsr_tf import Upscaler, upscale_frames
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.imaging.reading import read_rgb
from mscsr_tf.inference.runtime import get_core_count
from mscsr_tf.video.encoders import CODECS

SCALE = 2
CRFS = (23, 33)
FRAME_RATE = 30
PAN_FRAME_COUNT = 16
# High-resolution pixels per frame, down and to the right. An odd step is a subpixel one.
PAN_STEPS = ((0, 1), (1, 2), (1, 0), (2, 3))
COMMAND_SIZE = (640, 360)
H264 = CODECS["h264"]
FFMPEG = ("ffmpeg", "-v", "error", "-y")

# From uint8 `[H,W,1]` to `[2H,2W,1]`.
UpscaleFunction = Callable[[np.ndarray], np.ndarray]


def create_pan(image: np.ndarray, step: tuple[int, int], frame_count: int) -> Iterator[np.ndarray]:
    """The largest window, a multiple of 4 pixels on each side, that stays inside `image`."""
    height, width = ((image.shape[i] - step[i] * (frame_count - 1)) // 4 * 4 for i in range(2))
    for index in range(frame_count):
        top, left = step[0] * index, step[1] * index
        yield image[top : top + height, left : left + width]


def encode_clip(frames: list[np.ndarray], path: Path, *options: str) -> Path:
    """Convert RGB `frames` to limited-range 4:2:0, and encode them with `options`."""
    height, width, _ = frames[0].shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {FRAME_RATE} -i -".split()
    command = [*FFMPEG, *source, "-pix_fmt", "yuv420p", "-threads", "1", *options, str(path)]
    subprocess.run(command, input=np.array(frames).tobytes(), check=True)
    return path


def encode_downscaled_clip(frames: list[np.ndarray], path: Path, crf: int) -> Path:
    downscaling = f"scale=iw/{SCALE}:ih/{SCALE}:flags=bicubic+accurate_rnd"
    return encode_clip(frames, path, "-vf", downscaling, "-c:v", "libx264", "-crf", str(crf))


def read_luma_planes(path: Path) -> np.ndarray:
    """uint8 `[T,H,W,1]`, as stored."""
    with av.open(path) as container:
        planes = [frame.to_ndarray()[: frame.height] for frame in container.decode(video=0)]
    return np.array(planes)[..., None]


def upsample_lanczos(plane: np.ndarray) -> np.ndarray:
    size = SCALE * plane.shape[1], SCALE * plane.shape[0]
    return np.atleast_3d(Image.fromarray(plane[..., 0]).resize(size, Image.Resampling.LANCZOS))


def create_cases(options: argparse.Namespace, threads: int) -> dict[str, UpscaleFunction]:
    cases: dict[str, UpscaleFunction] = {
        options.model: Upscaler(options.model, SCALE, threads=threads)
    }
    if options.artcnn:
        cases["ArtCNN C4F32"] = load_onnx(options.artcnn, threads)
    if options.previous_photo:
        cases["0.4.0's photo"] = Upscaler(options.previous_photo, threads=threads)
    return cases


def compute_scores(actual: np.ndarray, expected: np.ndarray) -> tuple[float, float]:
    """The clip's PSNR, and the RMS error of its frame-to-frame differences in 8-bit levels."""
    error = (actual - expected.astype(np.float32))[:, SCALE:-SCALE, SCALE:-SCALE]
    flicker = np.sqrt(np.mean(np.diff(error, axis=0) ** 2))
    return float(10 * np.log10(255**2 / np.mean(error**2))), float(flicker)


def benchmark_quality(options: argparse.Namespace, directory: Path) -> None:
    cases = {"Lanczos": upsample_lanczos, **create_cases(options, options.threads)}
    upscaler = Upscaler(options.model, SCALE, threads=options.threads)
    paths = find_images(options.images)
    paths = paths[:: max(len(paths) // options.clips, 1)][: options.clips]
    scores = defaultdict(list)
    for path, step in zip(paths, cycle(PAN_STEPS)):
        frames = list(create_pan(read_rgb(path), step, PAN_FRAME_COUNT))
        reference = encode_clip(frames, directory / "reference.y4m", "-sws_flags", "accurate_rnd")
        expected = read_luma_planes(reference)
        for crf in CRFS:
            source = encode_downscaled_clip(frames, directory / "pan.mp4", crf)
            planes = read_luma_planes(source)
            outputs = {name: np.array(list(map(case, planes))) for name, case in cases.items()}
            upscaler.upscale_file(source, target := directory / "output.mp4", overwrite=True)
            outputs[f"{options.model}, after the default encoder"] = read_luma_planes(target)
            for name, actual in outputs.items():
                scores[crf, name].append(compute_scores(actual, expected))

    rows = []
    for (crf, name), clip_scores in scores.items():
        psnr, flicker = np.transpose(clip_scores)
        lanczos_psnr, lanczos_flicker = np.transpose(scores[crf, "Lanczos"])
        gains = psnr - lanczos_psnr
        rows.append(
            [
                crf,
                name,
                f"{psnr.mean():.2f}",
                f"{gains.mean():+.2f}",
                f"{gains.min():+.2f}",
                f"{flicker.mean():.3f}",
                f"{np.max(flicker / lanczos_flicker):.3f}",
            ]
        )
    header = ["CRF", f"Method, {len(paths)} clips", "Luma dB", "Gain over Lanczos", "Least gain"]
    print_table([*header, "Flicker", "Largest flicker ratio to Lanczos"], rows)


def create_360p_clip(options: argparse.Namespace, directory: Path) -> Path:
    """One-second pans over mosaics of the images, at CRF 23."""
    width, height = (SCALE * side for side in COMMAND_SIZE)
    images = (read_rgb(path) for path in cycle(find_images(options.images)))
    tiles = (image[:320, :320] for image in images)
    frames: list[np.ndarray] = []
    for step in islice(cycle(PAN_STEPS), -(-options.frames // FRAME_RATE)):
        mosaic = np.vstack([np.hstack(list(islice(tiles, 5))) for _ in range(3)])
        frames += [frame[:height, :width] for frame in create_pan(mosaic, step, FRAME_RATE)]
    return encode_downscaled_clip(frames[: options.frames], directory / "360p.mp4", CRFS[0])


def benchmark_speed(options: argparse.Namespace, directory: Path) -> None:
    plane = np.resize(read_rgb(find_images(options.images)[0])[..., 1], (*COMMAND_SIZE[::-1], 1))
    rows = []
    for threads in dict.fromkeys((1, options.threads)):
        cases = {name: partial(f, plane) for name, f in create_cases(options, threads).items()}
        # The second call with one shape selects the final tile size.
        measure_median_latency(cases, 2)
        seconds = measure_median_latency(cases, 30, timeout=10)
        rows += [
            [threads, name, format_milliseconds(value), f"{value / seconds[options.model]:.1f}x"]
            for name, value in seconds.items()
        ]
    print_table(["Threads", "Network, 640x360 luma", "ms per frame", "Relative time"], rows)


def run_codecs(source: Path, upscaled_frames: list[av.VideoFrame], threads: int) -> None:
    """Decode `source`, and encode `upscaled_frames` as the command does."""
    encoder = av.Codec(H264.encoder, "w").create("video")
    encoder.width, encoder.height = upscaled_frames[0].width, upscaled_frames[0].height
    encoder.pix_fmt, encoder.time_base = "yuv420p", upscaled_frames[0].time_base
    encoder.framerate, encoder.thread_type, encoder.thread_count = FRAME_RATE, "AUTO", threads
    encoder.options = {**H264.options, "crf": str(H264.crf)}
    with av.open(source) as container:
        for _, frame in zip(container.decode(video=0), upscaled_frames, strict=True):
            frame.pict_type = av.video.frame.PictureType.NONE
            encoder.encode(frame)
    encoder.encode(None)


def benchmark_command(options: argparse.Namespace, directory: Path) -> None:
    source, target = create_360p_clip(options, directory), directory / "output.mp4"
    upscaler = Upscaler(options.model, SCALE, threads=options.threads)
    planes = read_luma_planes(source)
    with av.open(source) as container:
        upscaled_frames = list(upscale_frames(container.decode(video=0), upscaler))
    threads = options.threads
    arguments = ["--model", options.model, "--threads", threads, "--overwrite"]
    lanczos = f"-vf scale=iw*{SCALE}:ih*{SCALE}:flags=lanczos -c:v {H264.encoder} -crf {H264.crf}"
    lanczos += f" -preset {H264.options['preset']} -threads {threads}"
    cases = {
        "The network alone": lambda: deque(upscale_frames(planes, upscaler), maxlen=0),
        "The codecs alone": partial(run_codecs, source, upscaled_frames, threads),
        "mscsr upscale": partial(run_command, MSCSR, "upscale", source, "-o", target, *arguments),
        "FFmpeg's Lanczos": partial(run_command, *FFMPEG, "-i", source, *lanczos.split(), target),
    }
    cpu_seconds = defaultdict(list)

    def run_case(name: str) -> None:
        start_time = sum(os.times()[:4])
        cases[name]()
        cpu_seconds[name].append(sum(os.times()[:4]) - start_time)

    seconds = measure_median_latency({name: partial(run_case, name) for name in cases}, 3)
    columns = seconds, {name: float(np.median(values)) for name, values in cpu_seconds.items()}
    rows = [
        [name, f"{len(planes) / value:.1f}", *(f"{column[name]:.2f}" for column in columns)]
        for name, value in seconds.items()
    ]
    overheads = [
        column["mscsr upscale"] / (column["The network alone"] + column["The codecs alone"]) - 1
        for column in columns
    ]
    rows.append(["The command over network plus codecs", "", *(f"{x:+.0%}" for x in overheads)])
    title = f"{len(planes)} frames of 640x360, {threads} threads"
    print_table([title, "Frames/s", "Seconds", "CPU seconds"], rows)


def benchmark_memory(options: argparse.Namespace, directory: Path) -> None:
    source, rows = directory / "long.mp4", []
    for minutes in (1, 10):
        inputs = f"-f lavfi -i testsrc2=160x90:{FRAME_RATE} -f lavfi -i sine -t {60 * minutes}"
        run_command(*FFMPEG, *inputs.split(), "-preset", "ultrafast", source)
        arguments = ["-o", directory / "output.mp4", "--model", options.model, "--overwrite"]
        _, gibibytes = measure_time_and_memory(MSCSR, "upscale", source, *arguments)
        rows.append([minutes, f"{1024 * gibibytes:.0f}"])
    print_table(["Minutes of 160x90, with audio", "Peak MiB"], rows)


BENCHMARKS = {
    "quality": benchmark_quality,
    "speed": benchmark_speed,
    "command": benchmark_command,
    "memory": benchmark_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--images", type=Path, required=True, help="the B100 directory")
    parser.add_argument("--model", default="video", help="a name, or a directory at x2")
    parser.add_argument("--artcnn", type=Path, help="ArtCNN_C4F32.onnx")
    parser.add_argument("--previous-photo", type=Path, help="saved_models/photo_x2 of 0.4.0")
    parser.add_argument("--clips", type=int, default=100, help="for quality (default: 100)")
    parser.add_argument("--frames", type=int, default=300, help="for command (default: 300)")
    parser.add_argument("--threads", type=int, default=get_core_count())
    options = parser.parse_args()
    if not shutil.which("ffmpeg"):
        parser.error("the ffmpeg program must be on the PATH")
    print(describe_cpu())
    with tempfile.TemporaryDirectory() as name:
        for benchmark in options.benchmarks:
            BENCHMARKS[benchmark](options, Path(name))


if __name__ == "__main__":
    main()
