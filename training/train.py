"""Train the outlining network on the CPU, and export it for ONNX Runtime."""

import argparse
import math
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from examples import Examples
from export import export
from marks import Example, corrected, guided
from model import Outliner
from optimiser import Optimiser
from scans import cases
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from napari_bayes_us.outlining.network import SIDE

BATCH = 48
PLAIN = 0.15, 0.35  # the share of plain examples, at first and at last
FINISH, PLAIN_IN_FINISH = 0.05, 0.6  # in the last steps, plain examples keep their own borders
AGAIN = 16  # of a batch, examples that show the network an earlier answer of its own
GUIDED, MOST_CORRECTIONS = 0.35, 6  # the share of first answers that return as a guide, uncorrected


def loss_of(odds: torch.Tensor, truth: torch.Tensor, prompts: torch.Tensor) -> torch.Tensor:
    """Cross-entropy, heavier near marks and on small structures, plus soft Dice."""
    near_marks = prompts[:, 1] + prompts[:, 3]
    entropy = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
    area = truth.mean((1, 2))
    entropy = (entropy * (1 + 3 * near_marks)).mean((1, 2)) / (area + 0.05).sqrt()
    chance = odds.sigmoid()
    dice = (2 * (chance * truth).mean((1, 2)) + 0.01) / (chance.mean((1, 2)) + area + 0.01)
    return (entropy + 1 - dice).mean()


def train(
    supply: Examples, model: Outliner, steps: int, done: int, checkpoint: Path
) -> tuple[Outliner, list[Example]]:
    """The trained network, and some examples that show it an earlier answer."""
    (rng,) = supply.rng.spawn(1)
    model = model.to(memory_format=torch.channels_last).train()
    optimiser = Optimiser(model)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.95), use_buffers=True)
    waiting: list[Example] = []
    began, losses = time.monotonic(), []

    def fresh(step: int) -> tuple[int, list[Example]]:
        count = BATCH - AGAIN * (step > done + 30)
        is_finish = step > (1 - FINISH) * steps
        share = PLAIN_IN_FINISH if is_finish else np.interp(step, (0, steps), PLAIN)
        plain = supply.rng.random(count) < share
        return step, [supply(SIDE, each, is_exact=each and is_finish) for each in plain]

    numbers = range(done + 1, steps + 1)
    second_process = {"num_workers": 1, "prefetch_factor": 50, "multiprocessing_context": "fork"}
    for step, batch in DataLoader(numbers, None, collate_fn=fresh, **second_process):
        batch += [waiting.pop(rng.integers(len(waiting))) for _ in range(BATCH - len(batch))]
        pictures, prompts, truth = (
            torch.from_numpy(np.stack(each))
            for each in zip(*((e.picture[None], e.maps(), e.truth) for e in batch), strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            odds = model(pictures, prompts.contiguous(memory_format=torch.channels_last))
        odds = odds.float()
        loss = loss_of(odds, truth, prompts)
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2, foreach=True)
        optimiser.step(min((step - done) / 100, 1, 1.25 * (1 - step / steps) + 0.01))

        chances = odds.detach().sigmoid().numpy()
        eager = [1.0 + (e.corrections > 0) + (e.guide is None) for e in batch]
        for index in rng.choice(BATCH, BATCH, False, np.divide(eager, sum(eager))):
            if len(waiting) < 20 * AGAIN and batch[index].corrections < MOST_CORRECTIONS:
                is_guide = not batch[index].corrections and rng.random() < GUIDED
                again = (guided if is_guide else corrected)(rng, batch[index], chances[index])
                waiting += [again] if again else []
        losses.append(loss.item())
        if step % 10 == 0:
            average.update_parameters(model)
        if step % 250 == 0 or step == steps:
            minutes = (time.monotonic() - began) / 60
            print(f"step {step}, {minutes:.1f} min, loss {math.fsum(losses) / len(losses):.4f}")
            torch.save(average.module.state_dict(), checkpoint)
            losses = []
    return average.module, waiting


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
    checkpoint = arguments.out.with_suffix(".pt")
    model, again = train(supply, model, arguments.steps, arguments.done, checkpoint)
    export(model, [*again[:100], *(supply(SIDE, False) for _ in range(200))], arguments.out)


if __name__ == "__main__":
    main()
