"""EASE: item-to-item weights from one ridge regression."""
