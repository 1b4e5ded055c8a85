import pytest

from nlgrad._rule import is_kernel


@pytest.mark.parametrize(
    ("rank", "name", "expected"),
    [
        (2, "", True),
        (4, "features.0.weight", True),
        (2, "embedding.weight", True),
        (2, "lstm.weight_hh_l0", True),
        (2, "unbiased.weight", True),
        (2, "norm_projection.weight", True),
        (1, "", False),
        (0, "temperature", False),
        (2, "experts.bias", False),
        (3, "attention.bias_k", False),
        (2, "experts.down_proj_bias", False),
        (3, "blocks.0.norm1.weight", False),
        (2, "encoder.LayerNorm.weight", False),
    ],
)
def test_which_tensors_are_kernels(rank, name, expected):
    assert is_kernel(rank, name) is expected
