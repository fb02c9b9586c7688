"""Einstein summations for both front ends, with NumPy as their oracle."""

import numpy as np

from tests.support.cases import Case, Dynamic
from tests.support.data import random


def einsum_cases(einsum):
    """`einsum` takes a list of operands and an equation."""

    def case(name, inputs, equations):
        def each(function, operands):
            return [function([operands[i] for i in picks], text) for text, *picks in equations]

        def numpy_einsum(operands, text):
            return np.einsum(text, *operands)

        return Case(
            f"einsum_{name}",
            lambda *operands: each(einsum, operands),
            inputs,
            expected=lambda *operands: each(numpy_einsum, operands),
        )

    return [
        case(
            "products",
            [random(2, 3, 4), random(2, 4, 5), random(5), random(1, 4, 2)],
            [
                ("bij,bjk->kbi", 0, 1),
                ("bij,bjk,k->i", 0, 1, 2),
                ("bij,k->ikb", 0, 2),
                ("...ij,...jk", 0, 3),
                ("bij,bjk->ik", 0, 3),
                ("k,k", 2, 2),
            ],
        ),
        case(
            "diagonals",
            [random(3, 2, 3), random(3, 3, 3)],
            [("iji->ji", 0), ("iii", 1), ("...ii->...i", 1), ("cba", 0), ("iji,ikk->jk", 0, 1)],
        ),
        case(
            "dynamic",
            [Dynamic(("n", 2, "m"), random(3, 2, 4), random(1, 2, 5))],
            [("aij,bij->ab", 0, 0), ("aij,akj->aik", 0, 0)],
        ),
    ]
