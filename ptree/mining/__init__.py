"""Closed k-NN classification, frequent itemsets and association rules.

P-trees play a small part here, as each algorithm builds a structure of its own:

- `classifier` is the scikit-learn estimator. It searches the k-d tree in `_knn_index`, which holds
  no `PTree`; only the result of `ClosedKNNClassifier.neighborhood` is one.
- `itemsets` runs the Eclat search in `_eclat`, or the one for closed and maximal itemsets in
  `_closed`. `rules` derives rules from its results, and `titles` names their items.
  `transactions` finds the baskets in the input, with `transaction_files` for a file and
  `transaction_tables` for anything with columns. They become `purchases`, which are lists of items,
  or `attributes`, for which P-tree comparisons find each item's rows. Those trees are decoded for
  the search.
"""

from typing import TYPE_CHECKING, Any

from ptree.mining.itemsets import frequent_itemsets
from ptree.mining.rules import association_rules

if TYPE_CHECKING:
    from ptree.mining.classifier import ClosedKNNClassifier

__all__ = ["ClosedKNNClassifier", "association_rules", "frequent_itemsets"]


def __getattr__(name: str) -> Any:
    # The classifier is imported on first use, because scikit-learn is optional and slow to import.
    if name != "ClosedKNNClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ptree.mining.classifier import ClosedKNNClassifier

    return ClosedKNNClassifier
