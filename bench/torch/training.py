"""Fine-tuning under DDP with each hook: its result, and the time of a step."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket
from torch.distributed.algorithms.ddp_comm_hooks import debugging_hooks, default_hooks
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as power
from torch.nn.parallel import DistributedDataParallel

import qcomm
from tasks import Task, task_named

HOOKS = ("default", "fp16", "powersgd", "adaptive(4.25)", "adaptive(2.25)")
TASKS = ("transformer", "resnet")


def power_sgd(state: Any, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Over Gloo, the rounds of two buckets may start in another order on each rank. So it waits."""
    future = power.powerSGD_hook(state, bucket)
    future.wait()
    return future


def prepare(task: Task, hook: str, seed: int) -> tuple[torch.nn.Module, Callable[[], float]]:
    """Returns the model, and a step that returns its loss."""
    torch.manual_seed(seed)
    model = DistributedDataParallel(task.make_model().train(), broadcast_buffers=False)
    if hook == "silent":
        model.register_comm_hook(None, debugging_hooks.noop_hook)
    elif hook == "fp16":
        model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    elif hook == "powersgd":
        state = power.PowerSGDState(None, matrix_approximation_rank=4, start_powerSGD_iter=2)
        model.register_comm_hook(state, power_sgd)
    elif hook != "default":
        qcomm.torch.register(model, hook)
    batches = task.batches(seed, dist.get_rank(), dist.get_world_size())
    update = task.optimize(model)

    def step() -> float:
        inputs, labels = next(batches)
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        update()
        return loss.item()

    return model.module, step


def quality(seeds: int) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name in TASKS:
        task = task_named(name)
        print(f"\n{name}: the held-out loss for each seed, and the mean accuracy")
        for hook in HOOKS:
            curves, tests = torch.zeros(task.steps), torch.zeros(seeds, 2)
            for seed in range(seeds):
                model, step = prepare(task, hook, seed)
                curves += torch.tensor([step() for _ in range(task.steps)]) / seeds
                tests[seed] = task.test(model, dist.get_rank(), dist.get_world_size())
            dist.all_reduce(tests)
            dist.all_reduce(curves.div_(dist.get_world_size()))
            losses, accuracy = tests[:, 0].tolist(), tests[:, 1].mean().item()
            print(f"  {hook:16}" + "".join(f"{loss:8.4f}" for loss in losses) + f"{accuracy:9.1%}")
            figures[f"quality/{name}/{hook}"] = {
                "losses": losses,
                "accuracy": accuracy,
                "curve": curves.tolist(),
            }
    return figures


def speed(link: str, rounds: int) -> dict[str, Any]:
    """The hooks take turns, so that a change in the machine's speed meets them all."""
    figures: dict[str, Any] = {}
    for name in TASKS:
        steps = {hook: prepare(task_named(name), hook, 0)[1] for hook in ("silent", *HOOKS)}
        times: dict[str, list[float]] = {hook: [] for hook in steps}
        for _ in range(3 + rounds):
            for hook, step in steps.items():
                dist.barrier()
                start = time.perf_counter()
                step()
                times[hook].append(time.perf_counter() - start)
        slowest = torch.tensor(list(times.values()))[:, 3:].contiguous()
        dist.all_reduce(slowest, dist.ReduceOp.MAX)
        seconds = dict(zip(steps, map(statistics.median, slowest.tolist()), strict=True))
        lost = {hook: seconds[hook] - seconds["silent"] for hook in HOOKS}
        print(f"\n{name} on {link}: a step takes {1e3 * seconds['silent']:.0f} ms with no messages")
        for hook in HOOKS:
            share = lost[hook] / lost["fp16"]
            print(f"  {hook:16} loses {1e3 * lost[hook]:5.0f} ms, {share:.2f} of what fp16 loses")
            figures[f"speed/{link}/{name}/{hook}"] = {"step": seconds[hook], "lost": lost[hook]}
    return figures
