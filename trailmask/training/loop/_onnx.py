"""Write networks as ONNX, and read their weights back."""

from __future__ import annotations

import io
import warnings
from collections.abc import Container
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from torch import nn

from trailmask.training.loop._loop import DEVICE
from trailmask.utils import atomic_path

_OPSET = 17  # the newest that the oldest supported onnxruntime loads


def export(model: nn.Module, inputs: dict[str, torch.Tensor], free_axes: dict[int, str], path: Path) -> None:
    """Write a model as ONNX, with its weights under their own names so that `restore` can read them.

    Parameters
    ----------
    model : `torch.nn.Module`
    inputs : dict
        An example of each input, by its name. The output is named ``probability``.
    free_axes : dict
        The names of the axes that may have any size, in the inputs and the output.
    path : `~pathlib.Path`
    """
    was_training = any(module.training for module in model.children())
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the newer exporter can't write this opset
        torch.onnx.export(
            model.eval(),
            tuple(tensor.to(DEVICE) for tensor in inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["probability"],
            dynamic_axes=dict.fromkeys([*inputs, "probability"], free_axes),
            opset_version=_OPSET,
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            dynamo=False,
        )
    model.train(was_training)
    with atomic_path(path) as temporary:
        temporary.write_bytes(buffer.getvalue())


def restore(model: nn.Module, path: Path, *, optional: Container[str] = ()) -> None:
    """Load the weights of an ONNX file that `export` wrote. It may lack those named in `optional`."""
    try:
        initializers = onnx.load(path).graph.initializer
    except DecodeError as error:
        raise ValueError(f"{path} is not an ONNX model: {error}") from error
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in initializers}
    for name, value in model.state_dict().items():
        if name in weights:
            fits = weights[name].shape == value.shape
        else:
            fits = name in optional or not value.is_floating_point()
        if not fits:
            raise ValueError(f"{path} was not written by 'trailmask train' with this preset")
    model.load_state_dict(weights, strict=False)
