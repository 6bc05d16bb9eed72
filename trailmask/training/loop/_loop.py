"""The training loop that every network shares."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from trailmask.utils import atomic_path

log = logging.getLogger("trailmask")

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_CHECKPOINT_STEPS = 1000
_MAX_WARM_UP_STEPS = 200
_FINAL_RATE = 0.01  # as a fraction of the peak
_WEIGHT_DECAY = 0.03
_MAX_GRADIENT_NORM = 2.0


def optimise(
    model: nn.Module,
    next_loss: Callable[[], torch.Tensor],
    steps: int,
    rate: float,
    checkpoint: Path,
    save: Callable[[], None],
) -> None:
    """Train a model with AdamW and a cosine schedule (Loshchilov & Hutter 2017, 2019).

    Parameters
    ----------
    model : `torch.nn.Module`
    next_loss : callable
        Returns the loss of a new batch.
    steps : int
    rate : float
        The peak learning rate.
    checkpoint : `~pathlib.Path`
        Where a stopped run is resumed from. It is deleted at the end.
    save : callable
        Called at each checkpoint and at the end, so that a stopped run leaves a usable model.
    """
    model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True)
    done = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, DEVICE)
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        done = state["step"]
        log.info("resuming from step %d of %s", done, checkpoint)

    # Where bfloat16 is emulated it is slower than float32.
    use_bfloat16 = DEVICE.type == "cuda" or torch.cpu._is_avx512_bf16_supported()  # noqa: SLF001
    losses = []
    for step in range(done + 1, steps + 1):
        optimiser.param_groups[0]["lr"] = rate * _schedule_rate(step, steps)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=use_bfloat16):
            loss = next_loss()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        optimiser.step()
        losses.append(loss.item())

        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            state = {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "step": step}
            with atomic_path(checkpoint) as temporary:
                torch.save(state, temporary)
            save()
            log.info("step %d of %d: loss %.4f", step, steps, sum(losses) / len(losses))
            losses.clear()
    checkpoint.unlink(missing_ok=True)


def steps_done(checkpoint: Path) -> int:
    """Return where a run will resume. It goes into the seed, so that the run sees new examples."""
    return int(torch.load(checkpoint, "cpu")["step"]) if checkpoint.exists() else 0


def _schedule_rate(step: int, steps: int) -> float:
    """Give the learning rate of a step, as a fraction of the peak."""
    warm_up = min(1, step / min(_MAX_WARM_UP_STEPS, steps / 10))
    cosine = (1 + math.cos(math.pi * step / steps)) / 2
    return warm_up * (_FINAL_RATE + (1 - _FINAL_RATE) * cosine)
