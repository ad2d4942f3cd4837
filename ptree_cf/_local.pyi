from ptree.arrays import Array

def predict_residuals(
    users: Array,
    ranks: Array,
    starts: Array,
    entries: Array,
    label_bits: int,
    lowest: float,
    step: float,
    by_user: Array,
    by_rank: Array,
    first_factors: Array,
    rate: float,
    decay: float,
    prior: float,
    epochs: int,
    seed: int,
) -> Array: ...
