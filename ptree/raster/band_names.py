"""Naming a scene's bands from their descriptions, or from their files' names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

# A word such as B4, B04, B8A, band4 or Landsat 7's B6_VCID_1.
_BAND_NUMBER = re.compile(r"(?<![a-z\d])(?:b|band[_ -]?)0*(\d{1,3}(?:a|_vcid_\d)?)(?![a-z\d])")
_PLACEHOLDERS = "Band 1", "Layer_1"  # What ENVI and Imagine files call a band that has no name.


def band_names(files: Sequence[str], descriptions: Sequence[str | None]) -> list[str]:
    """Return a distinct name for each band, given each band's file and description."""
    stems = [_stem(file) for file in files]
    n_bands = Counter(files)
    # A number in the name of a file of several bands cannot be the number of each.
    numbers = [
        _BAND_NUMBER.findall(stem) if n_bands[file] == 1 else []
        for file, stem in zip(files, stems, strict=True)
    ]
    if any(numbers):
        descriptions = [None if text in _PLACEHOLDERS else text for text in descriptions]
    if all(descriptions) and len(set(descriptions)) == len(descriptions):
        return list(map(str, descriptions))
    if not any(numbers):
        return [f"b{position}" for position in range(1, len(files) + 1)]
    # A position would pass for a band's number, so the others take the rest of their file's name.
    shared_words = takewhile(
        lambda words: len(set(words)) == 1, zip(*(stem.split("_") for stem in stems), strict=False)
    )
    start = sum(len(words[0]) + 1 for words in shared_words)
    names = [
        f"b{found[-1]}" if found else description or re.sub(r"\W", "_", stem[start:] or stem)
        for found, description, stem in zip(numbers, descriptions, stems, strict=True)
    ]
    return _made_distinct(names)


def _stem(file: str) -> str:
    """Return a file's name in lower case. A capital B starts a word of its own, as in sceneB4."""
    stem = PurePath(file.partition("?")[0]).stem
    return re.sub(r"(?<=[a-z])(?=B(and)?\d)", "_", stem).lower()


def _made_distinct(names: list[str]) -> list[str]:
    """Number the names that repeat, as b4_1 and b4_2, so that neither passes for the only one."""
    while len(counts := Counter(names)) < len(names):
        names = [
            f"{name}_{names[: index + 1].count(name)}" if counts[name] > 1 else name
            for index, name in enumerate(names)
        ]
    return names
