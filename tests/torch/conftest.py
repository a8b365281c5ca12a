"""These tests run on two ranks: torchrun --standalone --nproc-per-node 2 -m pytest"""

import datetime

import pytest
import torch
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def world():
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
    assert dist.get_world_size() == 2
    yield
    dist.destroy_process_group()


@pytest.fixture(autouse=True)
def rank(world):
    torch.manual_seed(0)
    return dist.get_rank()
