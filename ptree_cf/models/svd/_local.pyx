"""A small factorisation for each query, of the ratings in its support."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memcpy

from ptree_cf.data._user_rows cimport UserRowReader
from ptree_cf.native._dispatch cimport Sample, Side, Terms, kernels
from ptree_cf.factorization._random cimport shuffle

import numpy as np

cdef enum:
    ABSENT = -1
    MOST_TRIES = 8


def predict_residuals(
    const int32_t[:, ::1] users, const int32_t[:, ::1] ranks,
    UserRowReader askers, const double[::1] by_asker, UserRowReader others,
    const double[::1] by_user, const double[::1] by_rank, const float[:, ::1] first_factors,
    float rate, float decay, float prior, int epochs, uint64_t seed,
):
    """Each query has a row of `users` and one of `ranks`: its own, its support, then padding.

    A residual is a rating less the biases. The query's own user is among `askers`, and those of
    its support among `others`. `first_factors` has a row for each column of `users`, then `ranks`.
    """
    cdef int64_t height = users.shape[1], breadth = ranks.shape[1], width = first_factors.shape[1]
    cdef int64_t q, row, column, at, count, attempt, user, rated
    results = np.zeros(users.shape[0])
    cdef double[::1] out = results
    cdef int32_t[::1] columns = np.full(by_rank.shape[0], ABSENT, np.int32)
    cdef int64_t[::1] memory = np.empty(height * breadth + 1, np.int64)
    cdef Sample* samples = <Sample*>&memory[0]
    cdef float[:, ::1] factors = np.empty_like(first_factors)
    cdef float[::1] all_terms = np.empty((height + breadth) * sizeof(Terms) // 4, np.float32)
    cdef Terms* terms = <Terms*>&all_terms[0]
    cdef int32_t[::1] counts = np.empty(height + breadth, np.int32)
    cdef Side of_users = Side(&factors[0, 0], terms, NULL)
    cdef Side of_items = Side(&factors[height, 0], terms + height, NULL)
    cdef int32_t[::1] history = np.empty(by_rank.shape[0], np.int32)
    cdef double[::1] ratings = np.empty(by_rank.shape[0])
    cdef uint64_t state
    cdef double bias, residual
    with nogil:
        for q in range(users.shape[0]):
            for column in range(breadth):
                if ranks[q, column] != ABSENT:
                    columns[ranks[q, column]] = column
            count, counts[:] = 0, 0
            for row in range(height):
                if users[q, row] == ABSENT:
                    break
                user = users[q, row]
                if row == 0:
                    rated, bias = askers.read(user, &history[0], &ratings[0]), by_asker[user]
                else:
                    rated, bias = others.read(user, &history[0], &ratings[0]), by_user[user]
                for at in range(rated):
                    column = columns[history[at]]
                    samples[count].user, samples[count].item = row, <uint16_t>column
                    samples[count].value = ratings[at] - bias - by_rank[history[at]]
                    count += (column != ABSENT) & (row + column > 0)  # never the rating asked for
            for column in range(breadth):
                if ranks[q, column] != ABSENT:
                    columns[ranks[q, column]] = ABSENT
            for at in range(count):
                counts[samples[at].user] += 1
                counts[height + samples[at].item] += 1
            state = seed
            shuffle(samples, count, &state)

            for attempt in range(MOST_TRIES):  # far outliers need smaller steps
                memcpy(&factors[0, 0], &first_factors[0, 0], 4 * (height + breadth) * width)
                for row in range(height + breadth):
                    terms[row] = first_terms(counts[row], rate / (1 << 2 * attempt), decay, prior)
                for _ in range(epochs):
                    kernels().descend(samples, count, of_users, of_items, width, True)
                residual = terms[0].bias + terms[height].bias
                if counts[0] and counts[height]:
                    residual += kernels().factor_product(of_users.factors, of_items.factors, width)
                if isfinite(residual):
                    break
            out[q] = residual
    return results


cdef inline Terms first_terms(int count, float rate, float decay, float prior) noexcept nogil:
    cdef float bias_rate = 0.5 / (count + prior)
    return Terms(0, 0, bias_rate, bias_rate * prior / max(count, 1), rate, rate * decay)
