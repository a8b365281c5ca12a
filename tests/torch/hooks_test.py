import collections
import copy
import io
import pathlib

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.nn.parallel import DistributedDataParallel

import qcomm
from qcomm.torch import register
from qcomm.torch._hook import finish_calls


class Network(nn.Module):
    """It uses its layers in another order than it declares them, so DDP's buckets change."""

    def __init__(self, unused=False):
        super().__init__()
        torch.manual_seed(1)
        self.last = nn.Linear(64, 3)
        self.first = nn.Linear(20, 64)
        self.middle = nn.Linear(64, 64)
        self.unused = nn.Linear(5, 5) if unused else None

    def forward(self, x):
        return self.last(self.middle(self.first(x).tanh()).tanh())


def ddp(module, **options):
    return DistributedDataParallel(module, bucket_cap_mb=0.004, **options)


def backward(model, step, scale=lambda loss: loss):
    generator = torch.Generator().manual_seed(2 * step + dist.get_rank())
    inputs = torch.randn(16, 20, generator=generator).to(next(model.parameters()).dtype)
    model.zero_grad()
    scale(model(inputs).square().mean()).backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    return torch.cat([getattr(each, "_local_tensor", each).flatten() for each in gradients])


def gathered(value):
    values = [None, None]
    dist.all_gather_object(values, value)
    return values


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "options", [{}, {"find_unused_parameters": True}, {"gradient_as_bucket_view": True}]
)
def test_without_compression_it_gives_the_gradients_of_ddp(dtype, options):
    unused = "find_unused_parameters" in options
    model, plain = (ddp(Network(unused).to(dtype), **options) for _ in range(2))
    hook = register(model, "none")
    for step in range(3):
        torch.testing.assert_close(backward(model, step), backward(plain, step))
    assert hook.stats().calls >= 6


def test_it_compresses_all_but_what_is_named():
    model, plain = ddp(Network()), ddp(Network())
    hook = register(model, "adaptive(4.25)", uncompressed=["*.bias", "module.last.weight"])
    error = backward(model, 0) - backward(plain, 0)
    assert 0 < error.norm() < 0.2 * backward(plain, 0).norm()
    for (name, own), exact in zip(model.named_parameters(), plain.parameters(), strict=True):
        is_named = "bias" in name or "last" in name
        assert torch.allclose(own.grad, exact.grad, atol=1e-8) == is_named
    assert hook.stats().ratio > 3
    assert torch.equal(*gathered(backward(model, 1)))


def test_a_sparse_gradient_goes_past_it(rank):
    model = ddp(nn.Sequential(nn.Embedding(9, 4, sparse=True), nn.Linear(4, 1)))
    register(model, "none")
    model(torch.tensor([rank])).sum().backward()
    rows = model.module[0].weight.grad.to_dense()
    torch.testing.assert_close(rows[:2], model.module[1].weight.detach().expand(2, 4) / 2)


def test_error_feedback_loses_nothing_when_the_buckets_change():
    model, plain = ddp(Network()), ddp(Network())
    register(model, "ef+topk(0.25)")
    total = backward(model, 0)
    for _ in range(4):
        total += backward(model, 0, lambda loss: 0 * loss)
    torch.testing.assert_close(total, backward(plain, 0))


def test_a_resumed_run_has_the_bits_of_an_unbroken_one():
    model, resumed = ddp(Network()), ddp(Network())
    hook = register(model, "ef+adaptive(2.25)")
    for step in range(3):
        backward(model, step)
    file = io.BytesIO()
    torch.save(hook.state_dict(), file)
    file.seek(0)
    register(resumed, "ef+adaptive(2.25)").load_state_dict(torch.load(file, weights_only=True))
    for step in range(3, 6):
        assert torch.equal(backward(resumed, step), backward(model, step))


def test_what_is_owed_moves_to_another_number_of_ranks(rank):
    model = ddp(Network())
    hook = register(model, "ef+topk(0.25)")
    owed = backward(ddp(Network()), 0) - backward(model, 0)
    states = gathered(hook.state_dict())
    groups = [dist.new_group([each]) for each in range(2)]
    alone = ddp(Network(), process_group=groups[rank])
    other = register(alone, "ef+topk(0.25)")
    with pytest.raises(qcomm.InvalidArgument, match="rank"):
        other.load_state_dict(states[0])
    other.load_state_dict(states)
    torch.testing.assert_close(backward(alone, 1, lambda loss: 0 * loss), owed)


def test_a_stored_state_of_version_1_loads(rank):
    states = torch.load(pathlib.Path(__file__).with_name("state_v1.pt"), weights_only=True)
    model = ddp(Network())
    register(model, "ef+topk(0.25)").load_state_dict(states["ranks"][rank])
    assert torch.equal(backward(model, 1, lambda loss: 0 * loss), states["next"])


def test_a_stack_without_state_resumes_from_any_rank():
    model, resumed = ddp(Network()), ddp(Network())
    hook = register(model)
    for step in range(2):
        backward(model, step)
    register(resumed).load_state_dict(gathered(hook.state_dict())[0])
    assert torch.equal(backward(resumed, 2), backward(model, 2))


def test_a_grad_scaler_changes_nothing_even_if_it_skips_a_step():
    steady, model = ddp(Network()), ddp(Network())
    register(steady, "ef+topk(0.1)")
    expected = [backward(steady, step) for step in range(5)]
    register(model, "ef+topk(0.1)")
    scaler = torch.amp.GradScaler("cpu", init_scale=8, growth_interval=2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    scales = set()
    for step in (0, 1, 2, None, 3, 4):
        scale = scaler.get_scale()
        scales.add(scale)
        if step is None:  # Only one group overflows, in the second of two backward passes.
            backward(model, 8, scaler.scale)
            with model.module.last.bias.register_hook(lambda gradient: gradient / 0):
                assert not backward(model, 9, scaler.scale).isfinite().all()
        else:
            assert torch.equal(backward(model, step, scaler.scale) / scale, expected[step])
        scaler.step(optimizer)
        scaler.update()
    assert scales == {8, 16}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("cause", ["other optimizer", "own optimizer", "one optimizer", "program"])
def test_only_a_step_that_this_model_skipped_is_undone(cause, order):
    model, other = (ddp(nn.Linear(4, 1, bias=False)) for _ in range(2))
    nn.init.zeros_(model.module.weight)
    scaler = torch.amp.GradScaler("cpu", init_scale=4)
    register(model, "ef+topk(0.25)", scaler=scaler)
    weights = [model.module.weight, other.module.weight]
    groups = [weights] if cause == "one optimizer" else [[each] for each in weights[::order]]
    optimizers = [torch.optim.SGD(group, lr=1, fused=True) for group in groups]
    for step in range(8):
        inputs = torch.tensor([1.0, 2, 3, 4]) * (step == 0)
        overflow = torch.inf if step == 1 and cause != "program" else 0
        own, others = (overflow, 0) if cause == "own optimizer" else (0, overflow)
        scaler.scale(model(inputs).sum()).backward()
        scaler.scale(model(inputs * 0 + own).sum() + other(inputs + others).sum()).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update(2.0 if step == 1 and cause == "program" else None)
    assert scaler.get_scale() == 2
    assert model.module.weight.tolist() == [[-1, -2, -3, -4]]


def test_ranks_that_leave_other_parameters_uncompressed_get_an_exception(rank):
    with pytest.raises(qcomm.Mismatch, match="uncompressed"):
        register(ddp(Network()), uncompressed=["first.bias", "middle.bias"][rank])


def test_bad_arguments_are_refused():
    with pytest.raises(qcomm.InvalidArgument, match="wrap it"):
        register(Network())
    with pytest.raises(qcomm.InvalidArgument, match="names no parameter"):
        register(ddp(Network()), uncompressed="bais")
    with pytest.raises(qcomm.InvalidArgument, match="bits is 30"):
        register(ddp(Network()), "adaptive(30)")
    state = register(ddp(Network()), "ef+signs").state_dict()
    with pytest.raises(qcomm.InvalidArgument, match="other parameters"):
        register(ddp(nn.Linear(2, 2)), "ef+signs").load_state_dict(state)


def test_ranks_with_different_stacks_get_an_exception(rank):
    model = ddp(Network())
    register(model, ["block(4)", "block(8)"][rank])
    with pytest.raises(RuntimeError, match="same call"):
        backward(model, 0)


def test_a_silent_rank_is_a_timeout(rank):
    model = ddp(Network(), process_group=dist.new_group())
    register(model, timeout=1)
    if rank == 0:
        with pytest.raises(RuntimeError, match="waited 1 s"):
            backward(model, 0)
    dist.barrier()


def test_a_rank_that_exits_waits_for_no_other(rank):
    model = ddp(Network())
    hook = register(model, timeout=30)
    backward(model, 0)
    sent = hook.stats().wire_bytes
    if rank == 0:
        finish_calls()
    dist.barrier()
    assert hook.stats().wire_bytes == sent
    backward(model, 1)
    assert hook.stats().wire_bytes > sent


def wrapped(module):
    options = {"device_id": torch.device("cpu")}
    module.middle = fsdp.FullyShardedDataParallel(module.middle, **options)
    return fsdp.FullyShardedDataParallel(module, **options)


def test_fsdp_with_units_that_are_sharded_otherwise_is_refused():
    options = {"device_id": torch.device("cpu")}
    module = Network()
    module.middle = fsdp.FullyShardedDataParallel(module.middle, **options)
    whole = fsdp.ShardingStrategy.NO_SHARD
    with pytest.raises(qcomm.InvalidArgument, match="middle"):
        register(fsdp.FullyShardedDataParallel(module, sharding_strategy=whole, **options))


def sharded(module):
    if not hasattr(getattr(fsdp, "FSDPModule", None), "set_custom_reduce_scatter"):
        pytest.skip("this PyTorch's fully_shard takes no other reduce-scatter")
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    fsdp.fully_shard(module.middle, mesh=mesh)
    fsdp.fully_shard(module, mesh=mesh)
    return module


@pytest.mark.parametrize("shard", [wrapped, sharded])
def test_fsdp_gets_its_share_of_the_mean(shard):
    network = Network()
    plain, exact, lossy = (shard(copy.deepcopy(network)) for _ in range(3))
    register(exact, "none")
    hook = register(lossy, "ef+adaptive(4.25)")
    for step in range(2):
        expected = backward(plain, step)
        torch.testing.assert_close(backward(exact, step), expected)
        assert 0 < (backward(lossy, step) - expected).norm() < 0.3 * expected.norm()
    assert hook.stats().calls == 4
    hook.load_state_dict(hook.state_dict())


def uneven():
    """Neither two nor three ranks can share its parameters without padding."""
    torch.manual_seed(1)
    layers = {"first": nn.Linear(20, 7), "middle": nn.Linear(7, 5), "last": nn.Linear(5, 1)}
    return nn.Sequential(collections.OrderedDict(layers))


@pytest.mark.parametrize("shard", [wrapped, sharded])
def test_what_fsdp_owed_on_three_ranks_arrives_on_two(shard):
    # Three ranks made one step with the hook. "owed" is their exact mean less what they got.
    stored = pathlib.Path(__file__).with_name("state_fsdp_3.pt")
    run = torch.load(stored, weights_only=True)[shard.__name__]
    model, owed = shard(uneven()), uneven()
    hook = register(model, "ef+topk(0.25)")
    hook.load_state_dict(run["states"])
    hook.load_state_dict(hook.state_dict())
    total = sum(backward(model, 0, lambda loss: 0 * loss) for _ in range(12))
    owed.load_state_dict(run["owed"])
    shares = [getattr(each, "_local_tensor", each).flatten() for each in shard(owed).parameters()]
    assert total.norm() > 0.01
    torch.testing.assert_close(total, torch.cat(shares).detach())

    with pytest.raises(qcomm.InvalidArgument, match="got 6 states"):
        hook.load_state_dict(2 * run["states"])
    with pytest.raises(qcomm.InvalidArgument, match="asked for sums"):
        hook.load_state_dict([each | {"summed": True} for each in run["states"]])
    with pytest.raises(qcomm.InvalidArgument, match="the same parameters"):
        register(shard(Network()), "ef+topk(0.25)").load_state_dict(run["states"])
