import io

import pytest
import torch
import torch.distributed as dist

import qcomm
from qcomm.torch import all_reduce, compress, compress_activations, decompress

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES)
def test_all_reduce_adds_in_place(rank, dtype):
    base = torch.arange(12.0).reshape(3, 4).to(dtype)
    tensor = (base * (rank + 1)).t()
    assert all_reduce(tensor, "none") is tensor
    assert torch.equal(tensor, 3 * base.t())
    assert torch.equal(all_reduce(base * (rank + 1), "none", op=dist.ReduceOp.AVG), 1.5 * base)


def test_all_ranks_get_the_same_bits_within_the_error(rank):
    both = torch.randn(2, 1_000_003)
    result = all_reduce(both[rank].clone(), "adaptive(8.25)")
    assert 0 < (result - both.sum(0)).square().mean() < 2e-4
    other = result.clone()
    dist.broadcast(other, 0)
    assert torch.equal(result, other)


def test_errors_are_exceptions_and_the_next_call_works(rank):
    with pytest.raises(qcomm.Mismatch, match="same call"):
        all_reduce(torch.ones(5 + rank), "none")
    with pytest.raises(ValueError, match="blok"):
        all_reduce(torch.ones(5), "blok")
    with pytest.raises(qcomm.InvalidArgument, match="int64"):
        all_reduce(torch.arange(5))
    with pytest.raises(qcomm.InvalidArgument, match="meta"):
        all_reduce(torch.ones(5, device="meta"))
    assert all_reduce(torch.ones(5), "none").tolist() == [2] * 5


@pytest.mark.parametrize("fault", [{"tensor": torch.arange(3)}, {"stack": "blok"}, {"slot": 2**40}])
def test_a_bad_argument_on_one_rank_fails_that_call_on_all(rank, fault):
    arguments = {"tensor": torch.full((3,), 10.0), "stack": "none"} | (fault if rank == 0 else {})
    with pytest.raises([qcomm.InvalidArgument, qcomm.Mismatch][rank]):
        all_reduce(**arguments)
    assert all_reduce(torch.ones(3), "none").tolist() == [2] * 3


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (1000,), (4, 5, 6, 7)])
def test_a_tensor_comes_back_with_its_shape_and_type(dtype, shape):
    tensor = torch.rand(shape).to(dtype)
    restored = decompress(compress(tensor, "bounded(0.05)"))
    torch.testing.assert_close(restored, tensor, atol=0.05, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_bound_holds_for_the_restored_16_bit_values(dtype):
    tensor = torch.randn(100_000).to(dtype)
    restored = decompress(compress(tensor, "bounded(0.01)").stream)
    assert restored.dtype == dtype
    assert (restored.double() - tensor.double()).abs().max() <= 0.01


def test_a_negated_view_keeps_its_sign_and_a_file_its_tensor():
    file = io.BytesIO()
    torch.save(compress(torch.tensor(1 + 2j).conj().imag, "lossless"), file)
    file.seek(0)
    assert decompress(torch.load(file, weights_only=True)) == -2


def test_a_stream_is_small_and_checked():
    compressed = compress(torch.randn(300, 400), "adaptive(2.25)")
    assert len(compressed) < 300 * 400 * 2.25 / 8 + 200
    assert decompress(compressed.stream).shape == (300, 400)
    with pytest.raises(qcomm.DamagedStream):
        decompress(compressed.stream[:-1])
    with pytest.raises(qcomm.InvalidArgument, match="no next call"):
        compress(torch.ones(4), "ef+signs")


def gradients(model, images, context):
    model.zero_grad()
    with context:
        loss = torch.nn.functional.cross_entropy(model(images), torch.arange(len(images)))
    loss.backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_compressed_activations_give_nearly_the_same_gradients(layout):
    nn = torch.nn
    layers = [nn.Conv2d(1, 32, 3), nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.Conv2d(32, 32, 3)]
    layers += [nn.ReLU(), nn.MaxPool2d(4), nn.Flatten(), nn.Linear(32 * 7 * 7, 8)]
    model = nn.Sequential(*layers).to(memory_format=layout)
    images = torch.randn(8, 1, 32, 32)
    exact = gradients(model, images, torch.enable_grad())
    assert torch.allclose(gradients(model, images, compress_activations("lossless")), exact)
    context = compress_activations("block(4)")
    assert 0 < (gradients(model, images, context) - exact).norm() < 0.3 * exact.norm()
    assert context.raw_bytes > 6 * context.stored_bytes
    held = context.held_bytes
    gradients(model, images, context)
    assert context.held_bytes == held


def test_the_gradient_of_a_relu_is_exact_and_can_be_taken_twice():
    values = torch.randn(100_000, requires_grad=True)
    with compress_activations("block(2)"):
        total = values.relu().sum()
    total.backward(retain_graph=True)
    total.backward()
    assert torch.equal(values.grad, 2.0 * (values > 0))


def test_a_change_in_place_is_still_noticed():
    with compress_activations():
        values = torch.ones(3, requires_grad=True).exp()
    values.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        values.sum().backward()


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x.amax(1),
        lambda x: x.min(),
        lambda x: x.logsumexp(1),
        lambda x: x.log_softmax(1).t().square(),
        lambda x: torch.nn.functional.binary_cross_entropy(x.sigmoid(), torch.ones_like(x)),
        lambda x: (-x).scatter_reduce(0, torch.zeros_like(x, dtype=torch.int64), x, "amax"),
        lambda x: torch.nn.functional.pairwise_distance(x, x.flip(0), torch.inf),
        lambda x: torch.dist(x, x.flip(0), torch.inf),
    ],
)
def test_what_a_backward_pass_compares_or_exponentiates_stays_exact(operation):
    x = torch.randn(64, 256, requires_grad=True)
    (expected,) = torch.autograd.grad(operation(x * 2).sum(), x)
    with compress_activations("block(4)"):
        result = operation(x * 2).sum()
    assert torch.equal(torch.autograd.grad(result, x)[0], expected)
