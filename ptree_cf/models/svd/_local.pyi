from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader

def predict_residuals(
    users: Array,
    items: Array,
    query_rows: UserRowReader,
    query_biases: Array,
    training_rows: UserRowReader,
    user_biases: Array,
    item_biases: Array,
    initial_factors: Array,
    rate: float,
    regularization: float,
    bias_prior: float,
    epochs: int,
    seed: int,
) -> Array: ...
