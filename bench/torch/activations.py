"""Fine-tunes ResNet-18 with and without compressed activations. Each rank makes one of the runs."""

import contextlib
import dataclasses
import statistics
import time
from typing import Any

import torch
import torch.distributed as dist

import qcomm
from tasks import task_named


def activations(seeds: int) -> dict[str, Any]:
    task = dataclasses.replace(task_named("resnet"), batch=32)
    store = qcomm.torch.compress_activations() if dist.get_rank() == 1 else None
    accuracies, times = [], []
    for seed in range(seeds):
        torch.manual_seed(seed)
        model = task.make_model().train()
        update = task.optimize(model)
        for _, (inputs, labels) in zip(range(task.steps), task.batches(seed, 0, 1), strict=False):
            start = time.perf_counter()
            with store or contextlib.nullcontext():
                loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            update()
            times.append(time.perf_counter() - start)
        accuracies.append(task.test(model, 0, 1)[1].item())
    own: dict[str, Any] = {"accuracies": accuracies, "step": statistics.median(times)}
    if store is not None:
        own |= {"raw": store.raw_bytes, "stored": store.stored_bytes, "held": store.held_bytes}
    runs: list[Any] = [None, None]
    dist.all_gather_object(runs, own)
    print("ResNet-18's accuracy for each seed, and the time of a step")
    for name, run in zip(("plain", "compressed"), runs, strict=True):
        shown = "".join(f"{each:8.1%}" for each in run["accuracies"])
        print(f"  {name:12}{shown}{1e3 * run['step']:7.0f} ms")
    raw, stored, held = (runs[1][key] / 2**20 for key in ("raw", "stored", "held"))
    print(f"  {raw:.1f} MiB of saved tensors take {stored:.2f} MiB, {raw / stored:.1f} times less")
    print(f"  The store holds {held:.2f} MiB, with its free and working memory")
    return {"activations/plain": runs[0], "activations/compressed": runs[1]}
