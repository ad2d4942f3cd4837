"""How numbers, text and dates become the whole-number codes that are sliced."""
