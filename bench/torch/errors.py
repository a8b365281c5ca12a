"""The error of a sum of real gradients: AdaptiveQuantizer beside Hadamard{BlockQuantizer}."""

from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers

import qcomm
from tasks import task_named

BUCKET = (25 << 20) // 4
TEXT = Path("/usr/share/common-licenses/GPL-3")


def language_model(name: str) -> torch.nn.Module:
    """After a backward pass on four texts of 128 tokens."""
    is_causal = "gpt2" in name
    kind = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForMaskedLM
    model: torch.nn.Module = kind.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(TEXT.read_text()).input_ids[1024 * dist.get_rank() :]
    labels = shown = torch.tensor(ids[:512]).reshape(4, 128)
    if not is_causal:
        shown = labels.masked_fill(torch.rand(4, 128) < 0.15, tokenizer.mask_token_id)
    model(shown, labels=labels).loss.backward()
    return model


def gradients(name: str) -> list[torch.Tensor]:
    task = task_named("resnet")
    torch.manual_seed(0)
    if name == "resnet":
        model = task.make_model()
        inputs, labels = next(task.batches(0, dist.get_rank(), dist.get_world_size()))
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    else:
        model = language_model(name)
    return [each.grad.flatten() for each in model.parameters() if each.grad is not None]


def errors(models: list[str]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    print("The squared error over the sum's squared norm, on four ranks in buckets of 25 MiB")
    for name in models:
        tensors = gradients(name)
        own, lengths = torch.cat(tensors), [len(each) for each in tensors]
        exact = own.clone()
        dist.all_reduce(exact)
        norm = sum(each.square().sum().item() for each in exact.split(BUCKET))
        print(f"\n{name}\n  bits  hadamard+block  adaptive   gain  worst tensor")
        for bits in (2, 4, 8):
            found = []
            for stack in (f"hadamard+block({bits})", f"adaptive({bits + 0.25})"):
                result = own.clone()
                for bucket in result.split(BUCKET):
                    qcomm.torch.all_reduce(bucket, stack)
                squares = result.sub_(exact).square_().split(lengths)
                found.append(torch.stack([each.sum() for each in squares]))
            fixed, adaptive = (each.sum().item() / norm for each in found)
            worst = (found[1] / found[0]).nan_to_num(1).max().item()
            gain = fixed / adaptive
            print(f"  {bits + 0.25}{fixed:16.2e}{adaptive:10.2e}{gain:7.1f}{worst:14.2f}")
            figures[f"errors/{name}/{bits + 0.25}"] = {
                "error": adaptive,
                "gain": gain,
                "worst": worst,
            }
    return figures
