"""The choices among k-NN's options, and what "auto" stands for."""

from ptree_cf._validation import check_choice
from ptree_cf.similarity.measures import CORRECTIONS, SIMILARITIES, SimilarityFunction

EFFECTS = (None, "item", "baseline")
_WITHOUT_RATINGS = ("cooccurrence", "log", "shrink")  # These read only co-supports.


def check_similarity(similarity: str | SimilarityFunction, correction: str | None) -> None:
    """Raise a ValueError, which lists the choices, unless both options are valid."""
    if not callable(similarity):
        check_choice(similarity, "similarity", ("auto", *SIMILARITIES), " or a function")
    check_choice(correction, "correction", ("auto", *CORRECTIONS))


def resolve_similarity(
    similarity: str | SimilarityFunction, correction: str | None, is_event_log: bool
) -> tuple[str | SimilarityFunction, str | None]:
    """Return the similarity and the correction to use, with each "auto" replaced."""
    check_similarity(similarity, correction)
    if similarity == "auto":
        similarity = "cooccurrence" if is_event_log else "baseline"
    if correction == "auto":
        correction = None if similarity == "cooccurrence" else "shrink"
    for option in similarity, correction:
        if is_event_log and isinstance(option, str) and option not in _WITHOUT_RATINGS:
            raise ValueError(
                f"{option!r} needs ratings, and this is an event log: "
                "use the default, similarity='cooccurrence' with no correction"
            )
    return similarity, correction
