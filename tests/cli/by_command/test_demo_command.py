"""`ptree-cf demo`."""

import ptree


def test_demo(run):
    status, out, err = run("demo")
    assert (status, err) == (0, "")
    assert out.startswith("Generated data")
    assert f"Kernels: {ptree.isa()}" in out
    words = out.split()
    errors = [float(words[words.index(name) + 1]) for name in ("svd", "item-knn", "baseline")]
    assert errors[0] < errors[1] < errors[2]
    assert "slope-one" in words
    assert out.split()[-11:].count("item") == 3  # It ends with the reasons for the tenth item.
