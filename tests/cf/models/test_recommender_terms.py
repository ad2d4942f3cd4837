"""The terms, candidates and weights of `Recommender`, against dense NumPy and SciPy."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, sparse, special

import ptree_cf as cf
from ptree_cf.models.recommender.holdout import Examples
from ptree_cf.models.recommender.mix import bounded_step, fit_weights
from ptree_cf.models.recommender.signals.base import Term
from ptree_cf.similarity.ridge import learn_sparse_weights

pytestmark = pytest.mark.native

N_USERS, N_ITEMS = 60, 30
_random = np.random.RandomState(0)
USERS, TIMES = _random.randint(N_USERS, size=900), _random.randint(12, size=900) ** 2
ITEMS = (N_ITEMS * _random.rand(900) ** 1.5).astype(int)
QUANTITIES = _random.randint(1, 9, size=900)
TAGS = _random.rand(N_ITEMS, 6) < 0.4


@cache
def fitted():
    tags = {item: [f"tag {tag}" for tag in np.flatnonzero(row)] for item, row in enumerate(TAGS)}
    return cf.Recommender(tags).fit(cf.Ratings(USERS, ITEMS, times=TIMES, weights=QUANTITIES))


def with_one_term(model, name):
    """The model with a weight of 1 on one term, which is neither shifted nor scaled."""
    state = model.fitted.state()
    mixes, scaling = np.zeros_like(state["mixes"]), np.ones_like(state["scaling"])
    mixes[..., [term.name for term in model.fitted.ranker.terms].index(name)] = 1
    scaling[0] = 0
    changed = state | {"mixes": mixes, "scaling": scaling}
    return model.with_fitted(model.restore(model.ratings, changed))


def squash(values):
    return np.sign(values) * np.log1p(3 * np.abs(values))


def without_negligible(tallies):
    return np.where(tallies > 0.03 * tallies.max(), tallies, 0)


def sum_of_links(tallies, links):
    tallies = without_negligible(tallies)
    return squash(tallies @ links / max(np.linalg.norm(tallies[:, None] * links), 1e-12))


def projection(tallies, factors, shares=1):
    taste = (without_negligible(tallies) * shares) @ factors
    return squash(factors @ taste / np.linalg.norm(taste))


def baskets_of(user):
    mine = user == USERS
    return [ITEMS[mine & (time == TIMES)] for time in np.unique(TIMES[mine])]


def ridge_weights(**options):
    """test_sparse_ease.py checks these against dense solutions."""
    columns = fitted().ratings.columns
    indptr, targets, values = learn_sparse_weights(columns, min_share=0.01, **options)
    matrix = sparse.csr_array((values, targets, indptr), (N_ITEMS, N_ITEMS)).toarray()
    return matrix[np.ix_(columns.popularity_index, columns.popularity_index)]


@cache
def item_side():
    has = np.zeros((N_USERS, N_ITEMS))
    np.add.at(has, (USERS, ITEMS), 1)
    counts, returners = (has > 0).sum(axis=0), (has > 1).sum(axis=0)
    follows = np.zeros((N_ITEMS, N_ITEMS))
    for baskets in map(baskets_of, range(N_USERS)):
        for gap in 1, 2, 3:
            for first, then in zip(baskets, baskets[gap:], strict=False):
                np.add.at(follows, (first[:, None], then), 1 / (gap * len(first) * len(then)))
    np.fill_diagonal(follows, 0)
    tfidf = TAGS * np.log1p(N_ITEMS / TAGS.sum(axis=0))
    near = ridge_weights()
    broad = ridge_weights(k=200, regularization=200, popularity_penalty=0.3, activity_exponent=0)
    # There are fewer items than factors, so V is a whole orthonormal basis, and any other will do.
    factors = np.diag(np.sqrt(counts))
    rates = (returners + 2 * returners.sum() / counts.sum()) / (counts + 2)
    unit_rows = tfidf / np.linalg.norm(tfidf, axis=1, keepdims=True).clip(1e-9)
    return counts, rates, follows / (has.sum(axis=0) + 10)[:, None], near, broad, factors, unit_rows


def expected_terms(user, fresh):
    counts, rates, follows, near, broad, factors, unit_rows = item_side()
    ages, mine = (TIMES[:, None] < TIMES).mean(axis=1), user == USERS
    basket_size = round(len(USERS) / len(set(zip(USERS, TIMES, strict=True))))
    fresh_backs = np.arange(len(fresh))[::-1] // basket_size
    later_times = (np.unique(TIMES[mine]) > TIMES[mine][:, None]).sum(axis=1)
    backs = np.append(later_times + fresh_backs.max(initial=-1) + 1, fresh_backs)
    items, own_ages = np.append(ITEMS[mine], fresh), np.append(ages[mine], np.zeros(len(fresh)))
    weights = np.append(np.log2(1 + QUANTITIES[mine] / np.median(QUANTITIES)), np.ones(len(fresh)))

    def tally(fade):
        return np.bincount(items.astype(int), weights * fade, N_ITEMS)

    history, recent, has = np.sqrt(tally(0.9**backs)), tally(0.6**backs), tally(1) > 0
    closest = np.where(near > 0.25 * near.max(axis=1, keepdims=True), near**2, 0)
    terms = {
        "neighbors": sum_of_links(history, near),
        "closest neighbors": sum_of_links(history, closest),
        "recent neighbors": sum_of_links(recent, near),
        "closest to last basket": sum_of_links(tally(backs == 0), closest),
        "broad neighbors": sum_of_links(history, broad),
        "factors": projection(history, factors, 1 / counts),
        "recent factors": projection(recent, factors, 1 / counts),
        "follows recent": sum_of_links(recent, follows),
        "follows last": sum_of_links(tally(backs == 0), follows),
        "features": projection(history, unit_rows),
        "nobody has it": np.zeros(N_ITEMS),
        "popularity": np.log1p(counts),
        "history length": np.full(N_ITEMS, np.log(has.sum())),
        "has it": has,
        "repeat rate": has * rates,
        "own count": np.log1p(tally(1)),
        "own fading count": np.log1p(history),
        "own recent count": np.log1p(recent),
    }
    for name, half_life in ("long", 0.1), ("short", 0.015):
        by_pair = np.zeros((USERS.max() + 1, ITEMS.max() + 1))
        np.add.at(by_pair, (USERS, ITEMS), 0.5 ** (ages / half_life))
        terms[f"{name} trend"] = np.log1p(by_pair.clip(max=2).sum(axis=0))
        terms[f"own {name} trend"] = np.log1p(tally(0.5 ** (own_ages / half_life)))
    products = {
        "neighbors, if popular": ("neighbors", "popularity"),
        "popularity, if the history is long": ("popularity", "history length"),
        "own long trend, if the history is long": ("own long trend", "history length"),
        "own long trend, if others repeat": ("own long trend", "repeat rate"),
    }
    return terms | {name: terms[a] * terms[b] for name, (a, b) in products.items()}


def test_every_term_has_its_formula():
    askers = (3, []), (7, [4, 9, 4, 20, 1]), (-1, [12, 0, 12])
    expected = [expected_terms(user, fresh) for user, fresh in askers]
    for name in fitted().weights["term"]:
        model = with_one_term(fitted(), name)
        for (user, fresh), terms in zip(askers, expected, strict=True):
            listed = model.recommend(user, N_ITEMS, history=fresh, include_seen=True).sort("item")
            np.testing.assert_allclose(listed["score"], terms[name], 1e-3, 2e-3, err_msg=name)


def test_only_the_largest_tallies_of_a_long_history_count(monkeypatch):
    monkeypatch.setattr("ptree_cf.models.recommender.ranker._MAX_CHOSEN", 2)
    model, history = with_one_term(fitted(), "neighbors"), {3: 1.0, 8: 30.0, 5: 2.0, 1: 40.0}
    listed, strongest = (
        model.recommend(history=each, n=5, deny=list(history))
        for each in (history, {3: 1e-5, 8: 30.0, 5: 1e-5, 1: 40.0})
    )
    assert listed.equals(strongest)


@pytest.mark.kernels
@pytest.mark.parametrize("each", [3, 40], ids=["few sums", "a scan of all sums"])
def test_the_candidates_hold_the_best_neighbors_that_a_filter_allows(isa, each):
    random = np.random.RandomState(0)
    users = np.arange(3000 // each).repeat(each)
    log = cf.Ratings(users, (1500 * random.rand(len(users)) ** 2).astype(int))
    model = with_one_term(cf.Recommender().fit(log), "neighbors")
    stored = model.fitted.state()["signals"]["neighbors"]["links"]
    ids = log.items[log.columns.by_popularity]
    links = sparse.csr_array(
        (stored["values"], stored["targets"], stored["starts"]), (len(ids),) * 2
    )
    links, events = links.toarray(), log.events()
    for user, n, deny in (0, 50, ids[:0]), (5, 50, ids[::3]), (9, 400, ids[:7]), (5, 50, ids[150:]):
        own = events.filter(user=user)["item"].to_numpy()
        counts = (own[:, None] == ids).sum(axis=0)
        scores = sum_of_links(np.sqrt(counts), links)[(counts == 0) & ~np.isin(ids, deny)]
        expected = np.sort(scores[scores > 0])[::-1][:n]
        found = model.recommend(user, n, deny=deny)["score"][: len(expected)]
        np.testing.assert_allclose(found, expected, 1e-4, 1e-6)


def test_a_score_has_the_same_bits_alone_as_in_a_list():
    """Lists add up two views of the long rows of links together. One pair is looked up in them."""
    random = np.random.RandomState(1)
    users, items, times = random.randint([[300], [200], [30]], size=(3, 9000))
    model = cf.Recommender().fit(cf.Ratings(users, items, times=times))
    for name in "neighbors", "recent neighbors":
        one_term = with_one_term(model, name)
        table = one_term.recommend(range(10), 5, include_seen=True)
        assert (table["score"] > 0).all()
        for user, item, score in table.select("user", "item", "score").rows():
            assert one_term.score(user, item) == score


@pytest.mark.parametrize("seed", range(20))
def test_a_bounded_step_is_scipys(seed):
    random = np.random.RandomState(seed)
    design, targets = random.randn(15, 12) + random.randn(15, 1), 3 * random.randn(15)
    least = random.choice([-np.inf, -0.3, 0], 12)
    expected = optimize.lsq_linear(design, targets, (least, np.inf), "bvls").x
    found = bounded_step(-targets @ design, design.T @ design, least)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_weights_minimise_the_softmax_loss_within_their_bounds():
    random = np.random.RandomState(0)
    terms = random.randn(3, 300, 12).astype(np.float32)
    is_own = np.tile(np.arange(12) < 4, (300, 1))
    terms[2] = is_own
    scores = np.tensordot([1.5, -1, 0.5], terms, 1) - is_own * terms[0]
    targets = random.poisson(3 * special.softmax(scores, axis=1)).astype(np.float32)
    described = [
        Term("a", "a", ("", ""), scaling="centered"),
        Term("b", "b", ("", ""), scaling="squashed"),
        Term("c", "c", ("", ""), only_own=True),
    ]
    examples = [
        Examples(
            np.arange(150).repeat(12),
            *(
                each[..., rows, :].reshape(*each.shape[:-2], -1)
                for each in (is_own, terms, targets)
            ),
        )
        for rows in (slice(150), slice(150, 300))
    ]
    new, own = fit_weights(examples, described, np.zeros((2, 3)), 2)

    def best(scores_of, targets, prior):
        shares = targets / np.sqrt(targets.sum(axis=1, keepdims=True)).clip(1)

        def loss(weights):
            likelihood = (shares * special.log_softmax(scores_of(weights), axis=1)).sum()
            return 5 * np.square(weights - prior).sum() - likelihood

        return optimize.minimize(loss, prior, bounds=[(None, None), (0, None), (None, None)]).x

    def all_scores(weights):
        return np.where(is_own, np.tensordot(weights, terms, 1), np.tensordot(new, terms, 1))

    expected = best(lambda w: np.tensordot(w, terms[..., 4:], 1), targets[:, 4:], np.zeros(3))
    np.testing.assert_allclose(new, expected, atol=0.01)
    np.testing.assert_allclose(own, best(all_scores, targets, new), atol=0.01)
    assert new[1] == own[1] == 0
    assert new[0] > own[0] + 0.5
