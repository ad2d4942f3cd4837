"""The ratings and the model that the tests of the commands share, and a check of their errors."""

import re

import ptree_cf as cf

RATINGS = cf.Ratings(*cf.datasets.netflix_like(100, 40))
KNN = cf.ItemKNN().fit(RATINGS)


def assert_one_line_error(result, message):
    """Check that a command failed, printed no results, and gave one line with this message."""
    status, out, err = result
    assert status > 0
    assert out == ""
    # A mistake that shows only once the data is read follows the line that says what was read.
    err = re.sub(r"\ARead .* items\.\n", "", err)
    assert err.count("\n") == 1
    assert message in err, err
