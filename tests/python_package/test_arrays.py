import numpy as np
import pytest

import fragflow


def round_trip(gpu, array):
    (result,) = gpu.run_kernel("Identity", {"x": array})
    return result


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "codes, kept",
    [("f2 f4 f8", "float32"), ("i1 u1 i2 u2 i4 u4 i8 u8", "int32"), ("?", "bool"), ("c8 c16", "complex64")],
)
def test_every_dtype_keeps_its_values(gpu, order, codes, kept):
    for code in codes.split():
        array = (np.arange(6).reshape(2, 3) * (21 + 1j if kept == "complex64" else 21)).astype(order + code)
        result = round_trip(gpu, array)
        assert result.dtype == kept
        assert result.tolist() == array.tolist()


CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [CUBE.T, CUBE[:, ::-1, 1::2], np.broadcast_to(CUBE[0, 0], (3, 4)), np.array(2.5), CUBE[:, :0], [[1, 2]], True],
    ids=["fortran", "strided", "broadcast", "0-d", "empty", "list", "scalar"],
)
def test_every_layout_keeps_its_shape_and_order(gpu, array):
    result = round_trip(gpu, array)
    assert result.shape == np.shape(array)
    assert np.array_equal(result, array)
    assert result.flags.writeable and result.flags.aligned


@pytest.mark.parametrize(
    "array, cause",
    [
        (np.array([1, 2**31]), "x: the value 2147483648 does not fit int32"),
        (np.array([2**63], np.uint64), "does not fit int32"),
        (np.array([1e39]), "does not fit float32"),
        (np.array(["a"]), "x has dtype <U1"),
        (2**70, "x has dtype object"),
        ([[1], [2, 3]], "x is no array"),
    ],
)
def test_a_value_that_cannot_be_kept_is_an_error(gpu, array, cause):
    with pytest.raises(fragflow.InvalidArgumentError, match=cause):
        round_trip(gpu, array)
