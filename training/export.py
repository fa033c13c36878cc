"""Write a trained network as an ONNX file that computes with 8-bit integers."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from marks import Example
from model import Outliner
from onnxruntime import quantization

from napari_bayes_us.outlining.encoding import PROMPT_CHANNELS
from napari_bayes_us.outlining.network import CELLS, SIDE


class _Inputs(quantization.CalibrationDataReader):
    def __init__(self, examples: Iterable[Example]) -> None:
        self.left = (
            {"pictures": e.picture[None, None], "prompts": e.maps()[None]} for e in examples
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.left, None)


def export(model: Outliner, examples: Iterable[Example], path: Path) -> None:
    """The `examples` set each layer's range, so they should hold every kind of prompt."""
    with TemporaryDirectory() as folder:
        exact, folded = Path(folder, "exact.onnx"), Path(folder, "folded.onnx")
        torch.onnx.export(
            model.eval().to(memory_format=torch.contiguous_format),
            (torch.zeros(1, 1, SIDE, SIDE), torch.zeros(1, PROMPT_CHANNELS, CELLS, CELLS)),
            exact,
            input_names=["pictures", "prompts"],
            output_names=["log_odds"],
            opset_version=17,
            dynamo=False,
        )
        quantization.quant_pre_process(exact, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            path,
            _Inputs(examples),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize", "Concat"],
            nodes_to_exclude=["/head/Conv"],  # the log odds place the border between cells
            per_channel=True,
            reduce_range=True,  # 8-bit weights would overflow on x86 processors without VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
