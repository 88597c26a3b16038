import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from pl_qtsne._kernels.linear import linear, scaled
from pl_qtsne._kernels.threads import one_blas_thread


@pytest.mark.parametrize("n_rows", [3, 4001])
def test_scaled_products_and_their_gradients_equal_torchs(n_rows):
    generator = torch.Generator().manual_seed(0)
    x, matrix = (
        torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
        for shape in ((n_rows, 64), (64, 41))
    )
    ours, theirs = (
        (y, *torch.autograd.grad(y.sin().sum(), (x, matrix)))
        for y in (scaled(linear(x, matrix), -0.5), -0.5 * x @ matrix)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-10)


def test_a_second_derivative_is_refused():
    x = torch.ones(2, 2, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(linear(x, x).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.sum().backward()


def test_the_blas_limit_is_lifted_afterwards():
    def counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = counts()
        with one_blas_thread():
            assert 1 in counts()
        assert counts() == before
