import numpy as np
import pytest

from beliefnet.data.counting import compute_configuration_indices, count_configurations


@pytest.mark.parametrize("shape", [(3,), (1, 4), (100, 2, 120)])
@pytest.mark.parametrize("row_count", [0, 200])
def test_counts_of_int8_codes_match_an_indexed_sum(shape, row_count):
    rng = np.random.default_rng(0)
    columns = tuple(
        rng.integers(cardinality, size=row_count, dtype=np.int8) for cardinality in shape
    )
    np.testing.assert_array_equal(
        compute_configuration_indices(columns, shape), np.ravel_multi_index(columns, shape)
    )
    for weights in (None, rng.random(row_count)):
        expected = np.zeros(shape)
        np.add.at(expected, columns, 1 if weights is None else weights)
        actual = count_configurations(columns, shape, weights)
        np.testing.assert_array_equal(actual, expected.ravel(), strict=True)
