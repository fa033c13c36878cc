"""Train the outlining network on one core, and export it for ONNX Runtime."""

import argparse
import math
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from examples import Example, Examples, corrected
from export import export
from model import Outliner
from optimiser import Optimiser
from scans import cases
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_bayes_us.outlining.network import SIDE

BATCH = 48
PLAIN = 0.2, 0.5  # the share of plain examples, at first and at last
CORRECTED, MOST_CORRECTIONS = 14, 6  # of a batch, examples that correct an earlier answer


def loss_of(odds: torch.Tensor, truth: torch.Tensor, prompts: torch.Tensor) -> torch.Tensor:
    """Cross-entropy, heavier near marks and on small structures, plus soft Dice."""
    near_marks = prompts[:, 1] + prompts[:, 3]
    entropy = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
    area = truth.mean((1, 2))
    entropy = (entropy * (1 + 3 * near_marks)).mean((1, 2)) / (area + 0.05).sqrt()
    chance = odds.sigmoid()
    dice = (2 * (chance * truth).mean((1, 2)) + 0.01) / (chance.mean((1, 2)) + area + 0.01)
    return (entropy + 1 - dice).mean()


def train(supply: Examples, model: Outliner, steps: int, done: int, checkpoint: Path) -> Outliner:
    rng = supply.rng
    model = model.to(memory_format=torch.channels_last).train()
    optimiser = Optimiser(model)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.95), use_buffers=True)
    waiting: list[Example] = []
    began, losses = time.monotonic(), []
    for step in range(done + 1, steps + 1):
        batch = [
            waiting.pop(rng.integers(len(waiting))) for _ in range(CORRECTED * (step > done + 30))
        ]
        plain = rng.random(BATCH - len(batch)) < np.interp(step, (0, steps), PLAIN)
        batch += [supply(SIDE, each) for each in plain]
        pictures, prompts, truth = (
            torch.from_numpy(np.stack(each))
            for each in zip(*((e.picture[None], e.maps(), e.truth) for e in batch), strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            odds = model(pictures, prompts.contiguous(memory_format=torch.channels_last))[0]
        odds = odds.float()
        loss = loss_of(odds, truth, prompts)
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2, foreach=True)
        optimiser.step(min((step - done) / 100, 1, 1.25 * (1 - step / steps) + 0.01))

        chances = odds.detach().sigmoid().numpy()
        eager = [1.0 + (e.corrections > 0) + (e.guide is None) for e in batch]
        for index in rng.choice(BATCH, BATCH, False, np.divide(eager, sum(eager))):
            if len(waiting) < 20 * CORRECTED and batch[index].corrections < MOST_CORRECTIONS:
                again = corrected(rng, batch[index], chances[index])
                waiting += [again] if again else []
        losses.append(loss.item())
        if step % 10 == 0:
            average.update_parameters(model)
        if step % 250 == 0 or step == steps:
            minutes = (time.monotonic() - began) / 60
            print(f"step {step}, {minutes:.1f} min, loss {math.fsum(losses) / len(losses):.4f}")
            torch.save(average.module.state_dict(), checkpoint)
            losses = []
    return average.module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds breast/ and train/")
    parser.add_argument("out", type=Path, help="the ONNX file; a checkpoint is kept beside it")
    parser.add_argument("--steps", type=int, default=25000)
    parser.add_argument("--without", nargs="*", default=[], help="organs to leave out")
    parser.add_argument("--start", type=Path, help="a checkpoint to go on from")
    parser.add_argument("--done", type=int, default=0, help="the steps that it has had")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1), cv2.setNumThreads(0), torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    used = [c for c in cases(arguments.data) if not c.held_out and c.organ not in arguments.without]
    print(len(used), "structures")
    model = Outliner(pretrained=not arguments.start)
    if arguments.start:
        model.load_state_dict(torch.load(arguments.start))
    supply = Examples(used, np.random.default_rng([arguments.seed, arguments.done]))
    export(
        train(supply, model, arguments.steps, arguments.done, arguments.out.with_suffix(".pt")),
        arguments.out,
    )


if __name__ == "__main__":
    main()
