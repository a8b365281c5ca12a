"""What the hooks of DDP and FSDP share: statistics, checkpoints and the loss scale."""

import atexit
import contextlib
import dataclasses
import gc
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from qcomm import _native

STATE_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Stats:
    """What this rank has done since `register`."""

    calls: int
    raw_bytes: int
    """What it would have sent without compression. A 16-bit float counts as four bytes."""
    wire_bytes: int
    codec_seconds: float
    wait_seconds: float
    scratch_bytes: int

    @property
    def ratio(self) -> float:
        """The raw bytes for each byte sent."""
        return self.raw_bytes / self.wire_bytes if self.wire_bytes else 1.0


def find_scaler() -> torch.amp.GradScaler | None:
    """The program's `GradScaler`. PyTorch does not tell a hook of it."""
    gc.collect()
    found = [
        each
        for each in gc.get_objects()
        if issubclass(type(each), torch.amp.GradScaler) and each.is_enabled()
    ]
    if len(found) > 1:
        raise _native.InvalidArgument(
            f"the program has {len(found)} GradScalers; give this model's to register as scaler="
        )
    return found[0] if found else None


def was_skipped(verdicts: Mapping[int, Any] | None, parameters: set[int]) -> bool:
    """Whether the optimizer of these parameters skipped a step after which the scale fell.

    `verdicts` is what the scaler held in that step, for the `id` of each optimizer. The scale may
    have fallen for another optimizer, or because the program lowered it.
    """
    if not verdicts:
        return True
    overflows = {
        key: sum(float(flag) for flag in verdict["found_inf_per_device"].values())
        for key, verdict in verdicts.items()
    }
    first, *others = overflows
    if not others:
        return overflows[first] > 0
    overflows[first] -= sum(overflows[key] for key in others)  # `update` has added these to it.
    return any(
        id(parameter) in parameters
        for each in gc.get_objects()
        if issubclass(type(each), torch.optim.Optimizer) and overflows.get(id(each), 0) > 0
        for group in each.param_groups
        for parameter in group["params"]
    )


class Hook:
    """What `register` returns. The model keeps it alive."""

    def __init__(
        self,
        collectives: list[_native.Collective],
        layout: list[list[str]],
        model: torch.nn.Module,
        scaler: torch.amp.GradScaler | None,
    ) -> None:
        self._collectives = collectives  # Only the first may keep state.
        self._layout = layout  # The names of what each slot holds.
        self._order: list[int] = []  # Of the last step's calls, on which random draws depend.
        self._scaler = scaler
        self._seeks_scaler = scaler is None
        self._scale: float | None = None  # That of the residuals.
        self._before_step: bytes | None = None
        self._scaler_round: Any = None  # The scaler replaces it in each `update`.
        self._parameters = {id(each) for each in model.parameters()}
        hooks.add(self)

    def __repr__(self) -> str:
        return f"<qcomm hook: {self._collectives[0].describe()}>"

    def stats(self) -> Stats:
        """Returns this rank's statistics. It neither sends nor waits."""
        parts = [collective.stats() for collective in self._collectives]
        names = [field.name for field in dataclasses.fields(Stats)]
        return Stats(**{name: sum(getattr(part, name) for part in parts) for name in names})

    def state_dict(self) -> dict[str, Any]:
        """Returns this rank's residuals and count of calls, for `torch.save`. It sends nothing."""
        self._follow_scale()
        return {
            "version": STATE_VERSION,
            "layout": self._layout,
            "order": list(self._order),
            "scale": self._scale,
            "state": self._collectives[0].save(),
        }

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Resumes from this rank's `state_dict`, or from a list of those of all old ranks.

        With the list, the number of ranks may have changed. A stack without state takes any one
        rank's. Every rank must load, but nothing is sent.

        Raises:
            InvalidArgument: The state is of another stack, model or rank, or one is missing.
            DamagedStream: Its bytes are not intact.
        """
        states = [state] if isinstance(state, Mapping) else list(state)
        if not states:
            raise _native.InvalidArgument("the list of states is empty")
        collective = self._collectives[0]
        for each in states:
            if not isinstance(each, Mapping) or each.get("version") != STATE_VERSION:
                raise _native.InvalidArgument("this is no state_dict that this qcomm can read")
            if collective.keeps_state() and each["layout"] != self._layout:
                raise _native.InvalidArgument(
                    "the state is of other parameters, or of another bucket_cap_mb or uncompressed"
                )
        if isinstance(state, Mapping):
            collective.load(state["state"])
        else:
            collective.load_all(self._for_these_ranks(states))
        self._scale = states[0]["scale"]
        self._order = list(states[0]["order"])
        self._before_step = None

    def _for_these_ranks(self, states: Sequence[Mapping[str, Any]]) -> list[bytes]:
        """The bytes of all old ranks' states, with residuals laid out as gradients now are."""
        return [each["state"] for each in states]

    def _begin_step(self) -> None:
        if not self._collectives[0].keeps_state():
            return
        if self._seeks_scaler:
            self._scaler = find_scaler()
            self._seeks_scaler = False
        scale = 1.0 if self._scaler is None else self._scaler.get_scale()
        if self._scale is None:
            self._scale = scale
        self._follow_scale(scale)
        # A step may have several backward passes.
        this_round = getattr(self._scaler, "_per_optimizer_states", None)
        is_new = self._before_step is None or this_round is not self._scaler_round
        if self._scaler is not None and is_new:
            self._scaler_round = this_round
            self._before_step = self._collectives[0].save()

    def _follow_scale(self, scale: float | None = None) -> None:
        """Puts the residuals in the present scale, and undoes a step that the scaler skipped."""
        if scale is None and self._scaler is not None and self._before_step is not None:
            scale = self._scaler.get_scale()
        if scale is None or self._scale is None or scale == self._scale:
            return
        fell = scale < self._scale
        if fell and self._before_step and was_skipped(self._scaler_round, self._parameters):
            self._collectives[0].load(self._before_step)
        self._before_step = None
        self._collectives[0].rescale(scale / self._scale)
        self._scale = scale


hooks: weakref.WeakSet[Hook] = weakref.WeakSet()


@atexit.register
def finish_calls() -> None:
    """A backward pass that raised may have left calls in flight, and those need the interpreter."""
    for hook in hooks:
        for collective in hook._collectives:
            with contextlib.suppress(_native.Error):
                collective.finish()
