"""Trains `LocalSVD`'s small factorisation for each query.

A query's *local matrix* has a row for its user and for each similar user, and a column for its item
and for each similar item. Its entries are residuals: ratings minus the global biases. Entry (0, 0)
is the one to predict. Items are numbered by their popularity index.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memcpy

from ptree_cf.data._user_rows cimport UserRowReader
from ptree_cf.factorization._random cimport shuffle
from ptree_cf.native._dispatch cimport ParameterView, RowState, Sample, kernels

import numpy as np

cdef enum:
    ABSENT = -1
    MAX_ATTEMPTS = 8


def predict_residuals(
    const int32_t[:, ::1] users, const int32_t[:, ::1] items,
    UserRowReader query_rows, const double[::1] query_biases,
    UserRowReader training_rows, const double[::1] user_biases, const double[::1] item_biases,
    const float[:, ::1] initial_factors,
    float rate, float regularization, float bias_prior, int epochs, uint64_t seed,
):
    """Return the predicted residual for each query. Ratings and biases must be standardised.

    Args:
        users: For each query: its user, then the similar users, then -1 as padding.
        items: For each query: its item, then the similar items, then -1 as padding.
        query_rows: The ratings of the queries' own users, who may be new users.
        query_biases: Those users' biases.
        training_rows: The ratings of the similar users.
        user_biases: Those users' biases.
        item_biases: The items' biases.
        initial_factors: A row for each column of `users`, and then for each column of `items`.
        rate: The factors' learning rate.
        regularization: The factors' λ.
        bias_prior: The local biases shrink as if each had this many more residuals of 0.
        epochs: The number of passes over each local matrix.
        seed: Seeds the order of each matrix's entries.
    """
    cdef int64_t n_rows = users.shape[1], n_columns = items.shape[1], n_items = item_biases.shape[0]
    cdef int64_t size = n_rows + n_columns, width = initial_factors.shape[1]
    cdef int64_t q, row, column, at, n_samples, attempt, user, n_rated
    results = np.zeros(users.shape[0])
    cdef double[::1] out = results

    # The local matrix, and the row of one user while it is being built.
    cdef int64_t[::1] sample_memory = np.empty(n_rows * n_columns + 1, np.int64)
    cdef Sample* samples = <Sample*>&sample_memory[0]
    cdef int32_t[::1] column_of = np.full(n_items, ABSENT, np.int32)
    cdef int32_t[::1] rated = np.empty(n_items, np.int32)
    cdef double[::1] ratings = np.empty(n_items)

    # The local model. Each array has the matrix's rows first, and then its columns.
    cdef float[:, ::1] factors = np.empty_like(initial_factors)
    cdef float[::1] state_memory = np.empty(size * sizeof(RowState) // sizeof(float), np.float32)
    cdef RowState* states = <RowState*>&state_memory[0]
    cdef int32_t[::1] counts = np.empty(size, np.int32)
    cdef ParameterView user_view = ParameterView(&factors[0, 0], states, NULL)
    cdef ParameterView item_view = ParameterView(&factors[n_rows, 0], states + n_rows, NULL)

    cdef uint64_t random_state
    cdef double bias, residual
    with nogil:
        for q in range(users.shape[0]):
            for column in range(n_columns):
                if items[q, column] != ABSENT:
                    column_of[items[q, column]] = column
            n_samples = 0
            for row in range(n_rows):
                user = users[q, row]
                if user == ABSENT:
                    break
                if row == 0:
                    n_rated = query_rows.read(user, &rated[0], &ratings[0])
                    bias = query_biases[user]
                else:
                    n_rated = training_rows.read(user, &rated[0], &ratings[0])
                    bias = user_biases[user]
                for at in range(n_rated):
                    column = column_of[rated[at]]
                    samples[n_samples].user, samples[n_samples].item = row, <uint16_t>column
                    samples[n_samples].value = ratings[at] - bias - item_biases[rated[at]]
                    # Keep the sample if it is in the matrix, and is not the rating to predict.
                    n_samples += (column != ABSENT) & (row + column > 0)
            for column in range(n_columns):
                if items[q, column] != ABSENT:
                    column_of[items[q, column]] = ABSENT

            counts[:] = 0
            for at in range(n_samples):
                counts[samples[at].user] += 1
                counts[n_rows + samples[at].item] += 1
            random_state = seed
            shuffle(samples, n_samples, &random_state)

            # Far outliers can make training diverge. Each new attempt has a quarter of the rate.
            for attempt in range(MAX_ATTEMPTS):
                memcpy(&factors[0, 0], &initial_factors[0, 0], size * width * sizeof(float))
                for at in range(size):
                    states[at] = initial_state(
                        counts[at], rate / (1 << 2 * attempt), regularization, bias_prior
                    )
                for _ in range(epochs):
                    kernels().sgd_pass(samples, n_samples, user_view, item_view, width, True)
                residual = states[0].bias + states[n_rows].bias
                if counts[0] and counts[n_rows]:  # otherwise one side's factors are still random
                    residual += kernels().dot_product(user_view.factors, item_view.factors, width)
                if isfinite(residual):
                    break
            out[q] = residual
    return results


cdef inline RowState initial_state(
    int count, float rate, float regularization, float bias_prior
) noexcept nogil:
    """Return a zero bias, with step sizes by the rule of `Parameters.set_step_sizes`."""
    cdef float bias_rate = 0.5 / (count + bias_prior)
    return RowState(
        bias=0,
        bias_center=0,
        bias_rate=bias_rate,
        bias_decay=bias_rate * bias_prior / max(count, 1),
        rate=rate,
        decay=rate * regularization,
    )
