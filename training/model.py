"""The promptable network: three stages of a ResNet-18, a small transformer and a thin decoder."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_bayes_us.outlining.encoding import PROMPT_CHANNELS

ENCODER = "resnet18.a1_in1k"


def _block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _silent(inputs: int, outputs: int) -> nn.Conv2d:
    """A layer that starts at zero, so that it does not disturb the pretrained features."""
    layer = nn.Conv2d(inputs, outputs, 1)
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    return layer


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class Attention(nn.Module):
    """Lets a mark speak for like tissue anywhere in the picture, as along a wall."""

    def __init__(self, width: int, inner: int = 128, heads: int = 4) -> None:
        super().__init__()
        self.heads, self.inner = heads, inner
        self.norm, self.project = nn.BatchNorm2d(width), nn.Conv2d(width, 3 * inner, 1)
        self.out = _silent(inner, width)

    def forward(self, features: Tensor) -> Tensor:
        count, _, rows, columns = features.shape
        parts = self.project(self.norm(features)).reshape(count, 3, self.heads, -1, rows * columns)
        query, key, value = parts.unbind(1)
        weights = (query.transpose(2, 3) @ key * (self.heads / self.inner) ** 0.5).softmax(-1)
        mixed = (value @ weights.transpose(2, 3)).reshape(count, self.inner, rows, columns)
        return features + self.out(mixed)


class Mixer(nn.Module):
    """A transformer block. Its depthwise convolution tells each cell where its neighbours lie."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.place = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
        nn.init.zeros_(self.place.weight)
        self.attention = Attention(width)
        self.feed = nn.Sequential(_block(width, 2 * width, 1), _silent(2 * width, width))

    def forward(self, features: Tensor) -> Tensor:
        features = self.attention(features + self.place(features))
        return features + self.feed(features)


class Outliner(nn.Module):
    """Pictures (n, 1, s, s) and prompt maps (n, 7, s/2, s/2) to log odds (n, s/2, s/2)."""

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        resnet = timm.create_model(ENCODER, pretrained=pretrained, in_chans=1)
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        self.stem.requires_grad_(False)  # edge filters suit any picture, and this saves time
        self.encoder = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3])
        self.prompt = _block(PROMPT_CHANNELS + 1, 32, 4, 2)
        self.deeper_prompt = _block(32, 48, 4, 2)
        self.into_encoder = nn.ModuleList([_silent(32, 64), _silent(48, 128)])
        self.attention = Attention(256)
        self.mixers = nn.Sequential(*(Mixer(256) for _ in range(3)))
        self.lateral = nn.ModuleList(
            [_block(256, 96, 1), _block(128, 96, 1), _block(64 + 32, 64, 1)]
        )
        self.eighth = _block(96, 64)
        self.again = nn.Sequential(_block(64, 96), _silent(96, 64))
        self.quarter = nn.Sequential(_block(64, 48), nn.Conv2d(48, 64, 3, padding=1))
        self.detail = nn.Conv2d(PROMPT_CHANNELS + 1, 16, 3, padding=1)
        self.head = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, pictures: Tensor, prompts: Tensor) -> Tensor:
        shown = torch.cat([prompts, functional.avg_pool2d(pictures, 2)], 1)
        prompt = self.prompt(shown)
        quarter = self.encoder[0](self.stem(pictures) + self.into_encoder[0](prompt))
        eighth = self.encoder[1](quarter)
        deep = self.encoder[2](eighth + self.into_encoder[1](self.deeper_prompt(prompt)))
        features = self.lateral[0](self.mixers(self.attention(deep)))
        features = self.eighth(_doubled(features) + self.lateral[1](eighth))
        features = features + self.again(features)
        features = _doubled(features) + self.lateral[2](torch.cat([quarter, prompt], 1))
        features = functional.pixel_shuffle(self.quarter(features), 2) + self.detail(shown)
        return self.head(features.relu())[:, 0]
