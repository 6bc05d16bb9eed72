"""The training loop and the ONNX export that every network shares."""

from __future__ import annotations

import io
import logging
import math
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from torch import nn

from trailmask.utils import atomic_path

log = logging.getLogger("trailmask")

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_CHECKPOINT_STEPS = 1000


def optimise(
    model: nn.Module,
    next_loss: Callable[[], torch.Tensor],
    steps: int,
    rate: float,
    checkpoint: Path,
    save: Callable[[], None],
) -> None:
    """Train for `steps` steps, going on from `checkpoint` if an earlier run left one.

    `save` is called at each checkpoint and at the end, so that a stopped run leaves a usable model.
    """
    model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.03, fused=True)
    done, losses = 0, []
    if checkpoint.exists():
        state = torch.load(checkpoint, DEVICE)
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        done = state["step"]
        log.info("resuming from step %d of %s", done, checkpoint)
    # Where bfloat16 is emulated it is slower than float32.
    bfloat16 = DEVICE.type == "cuda" or torch.cpu._is_avx512_bf16_supported()  # noqa: SLF001
    for step in range(done + 1, steps + 1):
        warm_up = min(1, step / min(200, steps / 10))
        optimiser.param_groups[0]["lr"] = rate * warm_up * (0.505 + 0.495 * math.cos(math.pi * step / steps))
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16):
            loss = next_loss()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0, foreach=True)
        optimiser.step()
        losses.append(loss.item())
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            with atomic_path(checkpoint) as temporary:
                state = {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "step": step}
                torch.save(state, temporary)
            save()
            log.info("step %d of %d: loss %.4f", step, steps, sum(losses) / len(losses))
            losses.clear()
    checkpoint.unlink(missing_ok=True)


def steps_done(checkpoint: Path) -> int:
    """Where a run will resume. It goes into the seed, so that the run doesn't see its examples again."""
    return int(torch.load(checkpoint, "cpu")["step"]) if checkpoint.exists() else 0


def export(model: nn.Module, inputs: dict[str, torch.Tensor], free_axes: dict[int, str], path: Path) -> None:
    """Write a model as ONNX, with its weights under their own names so that `restore` can read them."""
    training = any(module.training for module in model.children())
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the newer exporter can't write opset 17
        torch.onnx.export(
            model.eval(),
            tuple(tensor.to(DEVICE) for tensor in inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["probability"],
            dynamic_axes=dict.fromkeys([*inputs, "probability"], free_axes),
            opset_version=17,
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            dynamo=False,
        )
    model.train(training)
    with atomic_path(path) as temporary:
        temporary.write_bytes(buffer.getvalue())


def restore(model: nn.Module, path: Path) -> None:
    """Load the weights of an ONNX file that `export` wrote."""
    weights = {
        one.name: torch.tensor(onnx.numpy_helper.to_array(one)) for one in onnx.load(path).graph.initializer
    }
    needed = {name: value for name, value in model.state_dict().items() if value.is_floating_point()}
    if any(name not in weights or weights[name].shape != value.shape for name, value in needed.items()):
        raise ValueError(f"{path} was not written by 'trailmask train' with this preset")
    model.load_state_dict(weights, strict=False)
