"""Two pretrained models, each with real data to fine-tune it on."""

import dataclasses
import functools
import gzip
import pathlib
from collections.abc import Callable, Iterator

import timm
import torch
import transformers

FASHION = pathlib.Path("/usr/share/datasets/fashion-mnist")
FORTUNES = pathlib.Path("/usr/share/games/fortunes")
TOPICS = ("computers", "politics", "science", "songs-poems", "work", "men-women", "art", "law")
TRANSFORMER = "sentence-transformers/all-MiniLM-L6-v2"
HELD_OUT = 768

Batch = tuple[torch.Tensor, torch.Tensor]


@dataclasses.dataclass
class Task:
    """The first `HELD_OUT` samples are for testing."""

    make_model: Callable[[], torch.nn.Module]
    inputs: torch.Tensor
    labels: torch.Tensor
    rate: float
    steps: int
    batch: int = 16  # For each rank.

    def batches(self, seed: int, rank: int, ranks: int) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(seed)
        while True:
            order = HELD_OUT + torch.randperm(len(self.labels) - HELD_OUT, generator=generator)
            for step in order.split(self.batch * ranks)[:-1]:
                yield self.inputs[step[rank::ranks]], self.labels[step[rank::ranks]]

    def optimize(self, model: torch.nn.Module) -> Callable[[], None]:
        """A step of AdamW, whose rate rises for a tenth of the run and then falls to zero."""
        optimizer = torch.optim.AdamW(model.parameters(), self.rate, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(10 * (step + 1), max(self.steps - step, 0)) / self.steps
        )

        def step() -> None:
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()

        return step

    @torch.no_grad()
    def test(self, model: torch.nn.Module, rank: int, ranks: int) -> torch.Tensor:
        """This rank's share of the loss and of the accuracy on the held-out samples."""
        model.eval()
        labels = self.labels[rank:HELD_OUT:ranks]
        scores = torch.cat([model(each) for each in self.inputs[rank:HELD_OUT:ranks].split(64)])
        loss = torch.nn.functional.cross_entropy(scores, labels, reduction="sum")
        return torch.stack([loss, (scores.argmax(1) == labels).sum()]) / HELD_OUT


class TopicModel(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(TRANSFORMER, add_pooling_layer=False)
        self.head = torch.nn.Linear(self.encoder.config.hidden_size, len(TOPICS))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        mask = ids != 0
        states = self.encoder(ids, mask).last_hidden_state * mask[..., None]
        scores: torch.Tensor = self.head(states.sum(1) / mask.sum(1, keepdim=True))
        return scores


def fortunes(topic: str) -> list[str]:
    return (FORTUNES / topic).read_text(errors="replace").split("\n%\n")[:-1]


def transformer() -> Task:
    """Tells the topic of a fortune cookie from its first 24 tokens."""
    samples = [(text, label) for label, topic in enumerate(TOPICS) for text in fortunes(topic)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(TRANSFORMER)
    ids = tokenizer([text for text, _ in samples], max_length=24, truncation=True, padding=True)
    order = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([label for _, label in samples])
    return Task(TopicModel, torch.tensor(ids.input_ids)[order], labels[order], 2e-4, 50)


def resnet() -> Task:
    """Classifies Fashion-MNIST at twice its size."""

    def read(name: str, header: int) -> torch.Tensor:
        content = bytearray(gzip.decompress((FASHION / name).read_bytes()))
        return torch.frombuffer(content, dtype=torch.uint8, offset=header)

    def make_model() -> torch.nn.Module:
        network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10, in_chans=1)
        return torch.nn.Sequential(torch.nn.Upsample(scale_factor=2), network)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / 128 - 0.5
    return Task(make_model, images, read("t10k-labels-idx1-ubyte.gz", 8).long(), 2e-3, 80)


@functools.cache
def task_named(name: str) -> Task:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return {"transformer": transformer, "resnet": resnet}[name]()
