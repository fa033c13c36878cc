"""A 2D outline's processor time beside SAM 2.1 tiny's, each on one thread.

It needs `pip install torch transformers`, and downloads the model from huggingface.co.
"""

import time

import numpy as np
import outline_cases as cases
import torch
from common import print_table, yardstick
from transformers import Sam2Model, Sam2Processor

import napari_bayes_us as bus

NAME = "facebook/sam2.1-hiera-tiny"
torch.set_num_threads(1)
model, processor = Sam2Model.from_pretrained(NAME).eval(), Sam2Processor.from_pretrained(NAME)


def sam(image, box, marks):
    (rows, columns), (row, column) = box, np.argwhere(marks).mean(0).tolist()
    inputs = processor(
        images=np.dstack([image] * 3),
        input_boxes=[[[columns.start, rows.start, columns.stop, rows.stop]]],
        input_points=[[[[column, row]]]],
        input_labels=[[[1]]],
        return_tensors="pt",
    )
    with torch.inference_mode():
        masks = model(**inputs, multimask_output=False).pred_masks
    return processor.post_process_masks(masks, inputs["original_sizes"])[0]


def seconds(method):
    for seed, (image, truth) in enumerate(cases.held_out()["breast"][:7]):
        prompts = yardstick("clicks").first(truth, np.random.default_rng(seed))
        start = time.process_time()
        method(image, *prompts)
        yield time.process_time() - start


ours, peer = (np.median(list(seconds(method))[1:]) for method in (bus.outline, sam))
print_table(["`outline`, s", "SAM 2.1 tiny, s", "Ratio"], [(ours, peer, peer / ours)])
