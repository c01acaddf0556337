import numpy as np
import pytest
import torch

from mvstride.geoug import decode_depth, encode_depth
from mvstride.geoug.codec import fill_holes


def code_of(metres, scales="multi"):
    return encode_depth(torch.tensor([[metres]]), scales).flatten().tolist()


@pytest.mark.parametrize(
    ("metres", "code"), [(2.0, (0, -0.6, -0.8824)), (8.0, (0.6, 0, -0.6)), (100.0, (0.9608, 0.8519, 0.5152))]
)
def test_reference_values(metres, code):
    assert code_of(metres) == pytest.approx(code, abs=5e-5)


@pytest.mark.parametrize("scales", ["multi", "single"])
def test_round_trip_keeps_metres_and_leading_axes(scales):
    depth = torch.logspace(-1, 3, 120).reshape(2, 3, 4, 5)
    code = encode_depth(depth, scales)
    assert code.shape == (2, 3, 3, 4, 5) and code.abs().max() < 1
    torch.testing.assert_close(decode_depth(code, scales), depth, rtol=1e-3, atol=0)


def test_fusion_weighs_channels_by_their_distance_from_saturation():
    # 2, 24 and 8 m, with weights 1, 0.5625 and 0.4096
    expected = (2 + 0.5625 * 24 + 0.4096 * 8) / (1 + 0.5625 + 0.4096)
    assert decode_depth(torch.tensor([0, 0.5, -0.6])[:, None, None]).item() == pytest.approx(expected)


def test_the_single_scale_averages_channels_before_it_inverts():
    assert code_of(15.0, "single") == [0.5] * 3
    assert decode_depth(torch.tensor([0.2, 0.5, 0.8])[:, None, None], "single").item() == pytest.approx(15)


@pytest.mark.parametrize("hole", [0.0, -1.0, float("nan"), float("inf")])
def test_a_hole_is_zeros_which_decode_to_14_metres(hole):
    assert code_of(hole) == [0, 0, 0]
    assert decode_depth(torch.zeros(3, 1, 1)).item() == pytest.approx(14)


def test_codes_out_of_range_and_low_precision_stay_finite():
    decoded = decode_depth(torch.tensor([[-3.0, 1.0, 7.0]], dtype=torch.bfloat16).expand(3, 1, 3))
    assert decoded.dtype == torch.float32 and 0 < decoded[0, 0] < 0.01
    assert decoded[0, 1:].tolist() == [10_000, 10_000]
    assert encode_depth(torch.tensor([[60000.0]], dtype=torch.float16)).isfinite().all()


def test_a_hole_takes_the_nearest_depth():
    assert fill_holes(np.array([[1.0, 0, 0, 0, 0, 6]])).tolist() == [[1, 1, 1, 6, 6, 6]]
