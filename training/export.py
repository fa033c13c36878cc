"""Write a trained network as an ONNX file: `python training/export.py CHECKPOINT OUT`."""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from model import Outliner
from onnx import helper, numpy_helper

from napari_bayes_us.outlining.encoding import PROMPT_CHANNELS

FEATURES = ("quarter", "eighth", "sixteenth")


def export(model: Outliner, path: Path) -> None:
    example = torch.zeros(2, 1, 96, 96), torch.zeros(2, PROMPT_CHANNELS, 48, 48)
    torch.onnx.export(
        model.eval().to(memory_format=torch.contiguous_format),
        example,
        path,
        input_names=["pictures", "prompts"],
        output_names=["log_odds", *FEATURES],
        dynamic_axes={name: [0, 2, 3] for name in ("pictures", "prompts", *FEATURES)}
        | {"log_odds": [0, 1, 2]},
        opset_version=17,
        dynamo=False,
    )
    network = onnx.load(path)
    # Stored at half precision, for half the size. ONNX Runtime widens them once, on loading.
    for weights in network.graph.initializer:
        values, name = numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size > 1024:
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            widen = helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            network.graph.node.insert(0, widen)
    onnx.save(network, path)


if __name__ == "__main__":
    trained = Outliner(pretrained=False)
    trained.load_state_dict(torch.load(sys.argv[1]))
    export(trained, Path(sys.argv[2]))
