"""MP4's timed text shows one sample at a time, so the muxer delays a cue that overlaps another."""

import math
from collections.abc import Iterator
from typing import NamedTuple

_LENGTH_BYTES = 2
_MAX_TEXT_BYTES = 2**16 - 1


class Cue(NamedTuple):
    """`sample` is the text's length, its UTF-8 bytes and its style boxes (3GPP TS 26.245)."""

    start: int
    end: int
    sample: bytes


class CueMerger:
    """Turns cues in order of their start into disjoint cues, each with all the visible text."""

    def __init__(self) -> None:
        self._active_cues: list[Cue] = []
        self._time = 0

    def add_cue(self, cue: Cue) -> list[Cue]:
        """Return the merged cues that end before `cue` starts."""
        merged_cues = list(self._iter_cues_until(cue.start))
        self._time = max(self._time, cue.start)
        if cue.end > self._time:
            self._active_cues.append(cue)
        return merged_cues

    def flush(self) -> list[Cue]:
        return list(self._iter_cues_until(math.inf))

    def _iter_cues_until(self, end_time: float) -> Iterator[Cue]:
        while self._active_cues and self._time < end_time:
            end = int(min(end_time, *(cue.end for cue in self._active_cues)))
            yield Cue(self._time, end, _join_samples([cue.sample for cue in self._active_cues]))
            self._time = end
            self._active_cues = [cue for cue in self._active_cues if cue.end > end]


def _join_samples(samples: list[bytes]) -> bytes:
    """Style boxes hold character offsets, so only a single sample keeps them."""
    if len(samples) == 1:
        return samples[0]
    texts = (s[_LENGTH_BYTES : _LENGTH_BYTES + int.from_bytes(s[:_LENGTH_BYTES])] for s in samples)
    text = b"\n".join(dict.fromkeys(texts))[:_MAX_TEXT_BYTES].decode(errors="ignore").encode()
    return len(text).to_bytes(_LENGTH_BYTES) + text
