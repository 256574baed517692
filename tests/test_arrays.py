import numpy as np
import pytest
import torch

import hsiforge as hf
from hsiforge.core.arrays import as_floats

VALUES = np.arange(24).reshape(6, 4) % 7


def read_only(array):
    array.flags.writeable = False
    return array


def mapped(folder):
    np.save(folder / "values.npy", VALUES.astype("f4"))
    return np.load(folder / "values.npy", mmap_mode="r")


FORMS = {
    "big-endian": lambda _: VALUES.astype(">f8"),
    "read-only": lambda _: read_only(VALUES.astype("f4")),
    "mapped": mapped,
    "reversed": lambda _: VALUES[::-1].astype("f4")[::-1],
    "columns first": lambda _: np.asfortranarray(VALUES, "f8"),
    "unaligned": lambda _: np.frombuffer(
        b"-" + VALUES.astype("f4").tobytes(), "f4", offset=1
    ).reshape(6, 4),
    "uint16": lambda _: VALUES.astype("u2"),
    "half": lambda _: VALUES.astype("f2"),
    "list": lambda _: VALUES.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_numpy_form_gives_numpy(form, tmp_path):
    values = FORMS[form](tmp_path)
    found = hf.mix(values, VALUES[:4].astype("u1"))
    assert isinstance(found, np.ndarray)
    np.testing.assert_array_equal(found, VALUES @ VALUES[:4])
    assert hf.total_variation(values) == np.abs(np.diff(VALUES)).sum()
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("form", ["read-only", "mapped"])
def test_contiguous_input_is_not_copied(form, tmp_path):
    values = FORMS[form](tmp_path)
    assert as_floats(values=values)[0].data_ptr() == values.ctypes.data


def test_any_tensor_gives_a_tensor_in_the_wider_precision():
    assert hf.mix(np.ones(2), torch.ones(2, 3)).dtype == torch.float64
    assert hf.mix(np.ones(2, "i8"), torch.ones(2, 3)).dtype == torch.float32


def test_masked_values_are_nan():
    found = hf.mix(np.ma.masked_equal([[1, 0], [-9, 1]], -9), np.ones((2, 1)))
    assert found[0] == 1 and np.isnan(found[1])


@pytest.mark.parametrize("bad", ["text", None, np.ones(2, complex), [[1], [1, 2]]])
def test_what_is_not_numbers_is_named(bad):
    with pytest.raises((TypeError, ValueError), match="abundances"):
        hf.mix(bad, np.ones((2, 3)))
