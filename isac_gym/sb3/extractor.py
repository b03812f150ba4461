"""A feature extractor for any of our observations. The stock CNN is blind to the last four rows and columns of 64."""

import math
from typing import Any

import torch
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn


class IsacExtractor(BaseFeaturesExtractor):
    """Pass it as `policy_kwargs={"features_extractor_class": IsacExtractor}`. Each image gives `image_features`."""

    def __init__(self, observation_space: Any, image_features: int = 128) -> None:
        images = {name for name, space in observation_space.items() if is_image_space(space)}
        sizes = [image_features if name in images else math.prod(box.shape) for name, box in observation_space.items()]
        super().__init__(observation_space, sum(sizes))
        self.parts = nn.ModuleDict(
            {
                name: _image_encoder(space.shape, image_features) if name in images else nn.Flatten()
                for name, space in observation_space.items()
            }
        )

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        return torch.cat([part(observations[name]) for name, part in self.parts.items()], 1)


def _image_encoder(shape: tuple[int, int, int], features: int) -> nn.Module:
    """Patches that tile the image, padded if they would not."""
    channels, rows, width = shape
    return nn.Sequential(
        nn.ZeroPad2d((0, -width % 8, 0, -rows % 8)),
        nn.Conv2d(channels, 32, 4, stride=4),
        nn.SiLU(),
        nn.Conv2d(32, 32, 2, stride=2),
        nn.SiLU(),
        nn.Flatten(),
        nn.Linear(32 * math.ceil(rows / 8) * math.ceil(width / 8), features),
        nn.SiLU(),
    )
