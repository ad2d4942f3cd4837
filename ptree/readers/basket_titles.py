"""Find the titles, headings and totals in text that has a basket on each line.

Headings such as Item 1 and Item 2 are certain, and are skipped. A title could be a basket of rare
items, so the caller is asked about it.
"""

import re
from collections import Counter
from itertools import pairwise

from ptree.readers.values import NUMBER

Basket = tuple[int, list[str]]  # a line's number and its fields

MOST_TITLES = 8
ITEM_HEADING = re.compile(r"(?i)(item|product|article)[ _.#-]*\d+")
POSITION_HEADING = re.compile(r"(?i)(v|x|col|column)?[ _]?\d+")  # as pandas, Polars and R write
_LONE_HEADING = re.compile(r"(?i)(item|product|article|basket|transaction|itemset)s?")
_CODE = re.compile(rf"{NUMBER.pattern}|\d+[A-Za-z]{{1,2}}", NUMBER.flags)
# What marks a title, unless the baskets have it too.
_TITLE_WORDS = re.compile(
    r"(?i)^#|:$|(\b|_)(baskets?_|baskets|transactions?|items?|products|orders|purchases|sales"
    r"|rows|data(set)?|report|export(ed)?|generated|totals?|\d{4}-\d\d-\d\d)(\b|_)"
)
_TITLE_STYLES = re.compile(r"^[A-Z]"), re.compile(r"\b(19|20)\d\d\b")
_SAMPLE_LINES, _FEWEST_LINES = 200, 10  # fewer lines say little of what a usual item is like
_UNLIKELY = 1e-4


def below_header(
    baskets: list[Basket], separator: str, header: bool | None, has_ids: bool
) -> tuple[list[Basket], bool]:
    """Drop what is above the baskets, and the columns that its headings put beside the items.

    Also tell whether there were such columns. The ids stay if `has_ids` is set.
    """
    for at, ((_, fields), (_, below)) in enumerate(pairwise(baskets[: MOST_TITLES + 1])):
        if found := find_headings(fields, below, is_top=at == 0):
            others = set(range(int(has_ids), len(fields))) - set(found)
            rest = baskets[at + 1 :]
            if others:
                rest = [(n, [v for i, v in enumerate(row) if i not in others]) for n, row in rest]
            _refuse_totals(rest, separator)
            return rest, bool(others)
    n_titles = _count_titles(baskets, separator)
    if _is_lone_heading(baskets[n_titles]) and not _recurs(baskets[n_titles], baskets):
        n_titles += 1
    elif n_titles and not header:
        raise ValueError(
            f"line {baskets[0][0]} does not look like the baskets: say header=True to skip the "
            "titles and headings, or header=False if there are none"
        )
    rest = baskets[max(n_titles, bool(header)) :]
    _refuse_totals(rest, separator)
    return rest, False


def find_headings(fields: list[str], below: list[str], is_top: bool = True) -> list[int]:
    """Return the indices of headings such as Item 1 and Item 2, if that is what the fields are."""
    for heading in ITEM_HEADING, POSITION_HEADING:
        found = [at for at, field in enumerate(fields) if heading.fullmatch(field)]
        if len(found) < 2 or any(heading.fullmatch(item) for item in below[found[0] :]):
            continue
        numbers = [int(re.sub(r"\D", "", fields[at])) for at in found]
        is_counting = numbers[0] < 3 and all(b == a + 1 for a, b in pairwise(numbers))
        if is_counting and (heading is ITEM_HEADING or (found[0] < 2 and is_top)):
            return found
    return []


def _count_titles(baskets: list[Basket], separator: str) -> int:
    """Count the lines down to the last at the top that looks like a title."""
    count = 0
    # In a long file, a title is compared with lines that cannot be titles themselves.
    gap = MOST_TITLES if len(baskets) > 5 * MOST_TITLES else 0
    for at, basket in enumerate(baskets[: min(MOST_TITLES, len(baskets) - 1)]):
        others = baskets[at + 1 + gap : at + _SAMPLE_LINES]
        if _are_codes(others):
            # Titles and a last line of totals may share a word, so those lines do not count.
            words = _words(basket)
            if not words or _recurs((basket[0], words), baskets[MOST_TITLES:-1]):
                break
            count = at + 1
        elif _is_lone_heading(basket) or _recurs(basket, baskets[:_SAMPLE_LINES]):
            break
        elif _has_title_words(basket, others) or (
            at == count and _stands_out(basket, baskets[at + 1], others, separator)
        ):
            count = count if _recurs(basket, baskets) else at + 1
    return count


def _refuse_totals(baskets: list[Basket], separator: str) -> None:
    if len(baskets) < 2:
        return
    last = baskets[-1]
    # Several fields of words are items, even if one of them is "Total Recall".
    is_phrase = separator == " " or not any(last[1][1:]) or re.search(r"\d", _text(last))
    is_unlike = is_phrase and _has_title_words(last, baskets[-_SAMPLE_LINES:-1])
    if is_unlike and not _recurs(last, baskets):
        raise ValueError(
            f"line {last[0]} does not look like the baskets: remove it, or say header=False if "
            "every line is a basket"
        )


def _has_title_words(basket: Basket, others: list[Basket]) -> bool:
    text, rest = _text(basket), list(map(_text, others))
    if ": " in text and not any(": " in each for each in rest):  # films' titles often have one
        return True
    n_alike = sum(bool(_TITLE_WORDS.search(each)) for each in rest)
    return bool(_TITLE_WORDS.search(text)) and 4 * n_alike <= len(others)


def _stands_out(basket: Basket, following: Basket, others: list[Basket], separator: str) -> bool:
    """Tell whether a line differs from all the others in its spacing, its length or its style."""
    line, fields = basket
    if following[0] > line + 1 and others[-1][0] - others[0][0] < len(others) > 1:
        return True  # only this line has a blank one below it
    counts = Counter(item for _, row in others for item in row if item)
    is_sample = len(others) >= _FEWEST_LINES
    most_spaces = max(item.count(" ") for item in counts)
    margin = most_spaces > 0 or not is_sample
    if separator != " " and not any(fields[1:]) and fields[0].count(" ") > most_spaces + margin:
        return True
    # The share of items that come once estimates the chance that an item is a new one.
    chance = (1 + sum(count == 1 for count in counts.values())) / counts.total()
    n_items = len(set(fields) - {""})
    has_style = any(
        style.search(_text(basket)) and not any(map(style.search, counts))
        for style in _TITLE_STYLES
    )
    return is_sample and (has_style or (n_items > 2 and chance**n_items < _UNLIKELY))


def _recurs(basket: Basket, baskets: list[Basket]) -> bool:
    """Tell whether another line has one of this line's items."""
    items = set(basket[1]) - {""}
    return any(line != basket[0] and not items.isdisjoint(fields) for line, fields in baskets)


def _is_lone_heading(basket: Basket) -> bool:
    return bool(_LONE_HEADING.fullmatch(_text(basket)))


def _words(basket: Basket) -> list[str]:
    """Return the fields that are neither numbers nor codes such as 85123A."""
    return [field for field in basket[1] if field and not _CODE.fullmatch(field)]


def _are_codes(baskets: list[Basket]) -> bool:
    return 2 * sum(not _words(basket) for basket in baskets) > len(baskets)


def _text(basket: Basket) -> str:
    return " ".join(basket[1]).strip()
