"""Mining on P-trees: closed k-NN classification, frequent itemsets and association rules."""

from typing import TYPE_CHECKING, Any

from ptree.mining.itemsets import frequent_itemsets
from ptree.mining.rules import association_rules

if TYPE_CHECKING:
    from ptree.mining.classifier import ClosedKNNClassifier

__all__ = ["ClosedKNNClassifier", "association_rules", "frequent_itemsets"]


def __getattr__(name: str) -> Any:
    if name != "ClosedKNNClassifier":  # which alone needs scikit-learn, a slow import
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ptree.mining.classifier import ClosedKNNClassifier

    return ClosedKNNClassifier
