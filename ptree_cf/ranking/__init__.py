"""Top-N selection: from a model's scores to each user's recommendations."""
