"""Detection of duplicate recordings by their fingerprints. This module imports no array library."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

MAX_SEGMENT_COUNT = 1024
_MIN_MATCHES_PER_OFFSET = 3  # chance matches do not agree on a time offset
_MIN_MATCH_COUNT = 6
_MIN_MATCH_FRACTION = 1 / 3  # rounding changes some of a copy's hashes


class Fingerprint(NamedTuple):
    """A summary of a recording whose size does not grow with the recording's length."""

    digests: Sequence[int] = ()  # hashes of whole channels, or of a whole file
    segment_hashes: Sequence[int] = ()  # the smallest hashes of short segments, in ascending order
    segment_frames: Sequence[int] = ()  # the frame at which each of those segments starts
    channel_count: int = 0


def find_duplicates[Name](
    fingerprints: Mapping[Name, Fingerprint], groups: Mapping[Name, object] | None = None
) -> dict[Name, Name]:
    """Map each recording to an earlier one that holds the same data.

    Between different `groups`, the channel counts must also be equal, because a subset of the
    neurons is a common control.
    """
    names_by_digest: dict[int, list[Name]] = defaultdict(list)
    segments_by_hash: dict[int, list[tuple[Name, int]]] = defaultdict(list)
    duplicates = {}
    for name, fingerprint in fingerprints.items():
        segments = list(zip(fingerprint.segment_hashes, fingerprint.segment_frames, strict=True))
        digest_counts = Counter(
            other for digest in fingerprint.digests for other in names_by_digest[digest]
        )
        offset_counts = Counter(
            (other, other_frame - frame)
            for segment_hash, frame in segments
            for other, other_frame in segments_by_hash[segment_hash]
        )
        segment_counts: Counter[Name] = Counter()
        for (other, _), count in offset_counts.items():
            if count >= _MIN_MATCHES_PER_OFFSET:
                segment_counts[other] += count
        for other in digest_counts + segment_counts:
            original = fingerprints[other]
            is_comparable = (
                groups is None
                or groups[name] == groups[other]
                or fingerprint.channel_count == original.channel_count
            )
            if is_comparable and _is_copy(
                fingerprint, original, digest_counts[other], segment_counts[other]
            ):
                duplicates[name] = other
                break
        else:
            for digest in fingerprint.digests:
                names_by_digest[digest].append(name)
            for segment_hash, frame in segments:
                segments_by_hash[segment_hash].append((name, frame))
    return duplicates


def _is_copy(
    first: Fingerprint, second: Fingerprint, shared_digest_count: int, shared_segment_count: int
) -> bool:
    """Return whether the shared hashes cover enough of the smaller of two recordings."""
    if 2 * shared_digest_count > min(len(first.digests), len(second.digests)):
        return True
    # A fingerprint of the maximum size says nothing about hashes above its largest.
    hash_lists = first.segment_hashes, second.segment_hashes
    max_hash = min(hashes[-1] if len(hashes) == MAX_SEGMENT_COUNT else inf for hashes in hash_lists)
    comparable_count = min(bisect_right(hashes, max_hash) for hashes in hash_lists)
    return shared_segment_count >= max(_MIN_MATCH_COUNT, _MIN_MATCH_FRACTION * comparable_count)
