"""The output containers and video encoders, and the selection among them. PyAV is not imported."""

from dataclasses import dataclass, field

from mscsr_tf.errors import InputError


@dataclass(frozen=True)
class Codec:
    """A video encoder and its settings.

    Attributes:
        encoder: FFmpeg's name for it.
        bit_depths: The supported depths, ascending.
        alpha_bit_depth: The largest depth that it encodes together with alpha, or 0.
        crf: The default constant rate factor, or None if it has none.
        subsampling: None keeps that of the source.
        size_alignment: The frame's width and height must be multiples of this.
        parameters_option: The option that takes the encoder library's own parameters.
    """

    name: str
    encoder: str
    bit_depths: tuple[int, ...]
    crf: int | None = None
    max_crf: int = 51
    alpha_bit_depth: int = 0
    subsampling: str | None = "420"
    size_alignment: int = 1
    supports_full_range: bool = True
    options: dict[str, str] = field(default_factory=dict)
    parameters_option: str | None = None

    def find_unsupported_feature(self, bit_depth: int, has_alpha: bool) -> str | None:
        # 10 bits are the delivery depth of deeper sources too.
        required_depth = min(bit_depth, 10)
        if required_depth > self.bit_depths[-1]:
            return f"{bit_depth}-bit video"
        if has_alpha and required_depth > self.alpha_bit_depth:
            return f"{bit_depth}-bit transparency" if self.alpha_bit_depth else "transparency"
        return None

    def select_bit_depth(self, source_bit_depth: int) -> int:
        sufficient_depths = (depth for depth in self.bit_depths if depth >= source_bit_depth)
        return next(sufficient_depths, self.bit_depths[-1])


CODECS = {
    codec.name: codec
    for codec in (
        Codec(
            "h264",
            "libx264",
            (8, 10),
            crf=17,
            size_alignment=2,
            options={"preset": "veryfast"},
            parameters_option="x264-params",
        ),
        Codec(
            "hevc",
            "libx265",
            (8, 10),
            crf=18,
            size_alignment=2,
            options={"preset": "superfast", "a53cc": "1", "x265-params": "log-level=none"},
            parameters_option="x265-params",
        ),
        Codec(
            "vp9",
            "libvpx-vp9",
            (8,),
            crf=22,
            max_crf=63,
            alpha_bit_depth=8,
            options={"deadline": "good", "cpu-used": "5", "row-mt": "1"},
        ),
        Codec(
            "av1",
            "libsvtav1",
            (8, 10),
            crf=22,
            max_crf=63,
            size_alignment=2,
            options={"preset": "9"},
            parameters_option="svtav1-params",
        ),
        Codec(
            "prores",
            "prores_ks",
            (10,),
            alpha_bit_depth=10,
            subsampling="422",
            supports_full_range=False,
        ),
        Codec("ffv1", "ffv1", (8, 10, 16), alpha_bit_depth=16, subsampling=None),
    )
}


@dataclass(frozen=True)
class Container:
    """An output container. Its default codec is the first of `codec_names` that holds the video."""

    name: str
    muxer: str
    suffixes: tuple[str, ...]
    codec_names: tuple[str, ...]
    audio_encoder: str
    subtitle_encoder: str


CONTAINERS = {
    container.name.lower(): container
    for container in (
        Container(
            "MP4", "mp4", (".mp4", ".m4v"), ("h264", "hevc", "av1", "vp9"), "aac", "mov_text"
        ),
        Container(
            "MKV",
            "matroska",
            (".mkv",),
            ("h264", "hevc", "vp9", "av1", "ffv1", "prores"),
            "flac",
            "ass",
        ),
        Container("MOV", "mov", (".mov",), ("h264", "hevc", "prores"), "aac", "mov_text"),
        Container("WebM", "webm", (".webm",), ("vp9", "av1"), "libopus", "webvtt"),
    )
}
CONTAINERS_BY_SUFFIX = {
    suffix: container for container in CONTAINERS.values() for suffix in container.suffixes
}


def _validate_codec_name(container: Container, codec_name: str) -> None:
    if codec_name not in CODECS:
        raise InputError(f"Expected a --codec among {', '.join(CODECS)}, received {codec_name!r}.")
    if codec_name not in container.codec_names:
        other = next(other for other in CONTAINERS.values() if codec_name in other.codec_names)
        raise InputError(
            f"{container.name} can't hold {codec_name}: use a {other.suffixes[0]} output, "
            f"or a --codec among {', '.join(container.codec_names)}."
        )


def select_codec(
    container: Container, codec_name: str | None, crf: int | None, bit_depth: int, has_alpha: bool
) -> Codec:
    """Return the requested codec or the container's default, if it holds the video."""
    if codec_name:
        _validate_codec_name(container, codec_name)

    def find_unsupported_feature(candidate: Container, name: str) -> str | None:
        # VP9's alpha is stored in Matroska block additions.
        if has_alpha and candidate.muxer == "mp4":
            return "transparency"
        return CODECS[name].find_unsupported_feature(bit_depth, has_alpha)

    # Hardware decoders support 10-bit HEVC, but not 10-bit H.264.
    default_names = [name for name in container.codec_names if bit_depth <= 8 or name != "h264"]
    names = [codec_name] if codec_name else default_names
    for name in names:
        if not find_unsupported_feature(container, name):
            _validate_crf(CODECS[name], crf)
            return CODECS[name]
    other, other_name = next(
        (other, name)
        for other in (container, *CONTAINERS.values())
        for name in other.codec_names
        if not find_unsupported_feature(other, name)
    )
    advice = f"--codec {other_name}"
    if other is not container:
        advice = f"a {other.suffixes[0]} output" + (f" and {advice}" if codec_name else "")
    raise InputError(
        f"{codec_name + ' in ' if codec_name else ''}{container.name} can't hold "
        f"{find_unsupported_feature(container, names[-1])}: use {advice}."
    )


def _validate_crf(codec: Codec, crf: int | None) -> None:
    if crf is not None and codec.crf is None:
        raise InputError(f"Expected no --crf for {codec.name}, received {crf}.")
    if crf is not None and not 0 <= crf <= codec.max_crf:
        raise InputError(
            f"Expected a --crf from 0 to {codec.max_crf} for {codec.name}, received {crf}."
        )
