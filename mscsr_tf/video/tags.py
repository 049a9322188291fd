"""Copying of tags and chapters."""

import re

from av.container import InputContainer, OutputContainer
from av.stream import Stream

from mscsr_tf.video.demuxing import is_cover_art

# These describe how the input file was written.
_FILE_LAYOUT_KEYS = {"major_brand", "minor_version", "compatible_brands", "encoder"}
# These describe a stream's encoding. mkvmerge appends a language to its statistics.
_ENCODING_KEY = re.compile(
    r"(encoder\w*|vendor_id|alpha_mode|bps|duration|number_of_\w+|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
# The keys for which FFmpeg's muxers have a standard atom.
_COMMON_KEYS = {
    "title", "artist", "album", "date", "comment", "description", "genre", "copyright", "keywords",
    "location", "creation_time", "timecode",
}  # fmt: skip
_STANDARD_KEYS = {
    "mov": _COMMON_KEYS | {"make", "model"},
    "mp4": _COMMON_KEYS | {
        "album_artist", "composer", "grouping", "lyrics", "synopsis", "show", "episode_id",
        "network", "episode_sort", "season_number", "media_type", "hd_video", "gapless_playback",
        "compilation", "track", "disc",
    },
}  # fmt: skip
# Where ISO 639-2 has two codes for a language, FFmpeg's MOV muxer knows only one.
_QUICKTIME_LANGUAGES = {
    "bod": "tib", "cym": "wel", "cze": "ces", "deu": "ger", "ell": "gre", "eus": "baq",
    "fas": "per", "fre": "fra", "hye": "arm", "isl": "ice", "kat": "geo", "mkd": "mac",
    "msa": "may", "mya": "bur", "nld": "dut", "rum": "ron", "slo": "slk", "sqi": "alb",
    "swe": "sve", "zho": "chi",
}  # fmt: skip


def _get_file_tags(source: InputContainer) -> dict[str, str]:
    tags = {k: v for k, v in source.metadata.items() if k.lower() not in _FILE_LAYOUT_KEYS}
    if "creation_time" in tags:
        # FFmpeg joins the header's value and QuickTime metadata's, and can't parse the result.
        tags["creation_time"] = tags["creation_time"].partition(";")[0]
    return tags


def _find_custom_keys(source: InputContainer, muxer: str) -> list[str]:
    """The keys that MP4 or MOV holds only as QuickTime metadata, such as those of phones."""
    if muxer not in _STANDARD_KEYS:
        return []
    # FFmpeg's demuxer repeats some tags with a language suffix.
    keys = _get_file_tags(source)
    return [key for key in keys if key.lower().partition("-")[0] not in _STANDARD_KEYS[muxer]]


def uses_quicktime_metadata(source: InputContainer, muxer: str) -> bool:
    """That form holds any key, but fewer players read it, and FFmpeg writes no cover art in it."""
    return bool(_find_custom_keys(source, muxer)) and not any(map(is_cover_art, source.streams))


def find_omitted_tags(source: InputContainer, muxer: str) -> list[str]:
    if uses_quicktime_metadata(source, muxer):
        return []
    return [f"tag {key}" for key in _find_custom_keys(source, muxer)]


def copy_file_tags(source: InputContainer, output: OutputContainer) -> None:
    output.metadata.update(_get_file_tags(source))
    output.set_chapters(source.chapters())


def copy_stream_tags(source: Stream, output: Stream, is_encoded: bool) -> None:
    output.disposition = source.disposition
    for key, value in source.metadata.items():
        if not (is_encoded and _ENCODING_KEY.fullmatch(key)):
            output.metadata[key] = value
    if output.container.format.name == "mov" and source.language in _QUICKTIME_LANGUAGES:
        output.metadata["language"] = _QUICKTIME_LANGUAGES[source.language]
    # FFmpeg reads an MP4 track's title as "name".
    if "name" in source.metadata and "title" not in source.metadata:
        output.metadata["title"] = output.metadata.pop("name")


def remove_descriptive_tags(source: InputContainer) -> None:
    """Remove the tags of the open `source`, except those that a player needs to select a stream."""
    source.metadata.clear()
    for stream in source.streams:
        for key in stream.metadata.keys() - {"language", "filename", "mimetype"}:
            del stream.metadata[key]
