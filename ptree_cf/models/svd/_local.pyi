from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader

def predict_residuals(
    users: Array,
    ranks: Array,
    askers: UserRowReader,
    by_asker: Array,
    others: UserRowReader,
    by_user: Array,
    by_rank: Array,
    first_factors: Array,
    rate: float,
    decay: float,
    prior: float,
    epochs: int,
    seed: int,
) -> Array: ...
