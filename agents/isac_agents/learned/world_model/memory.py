"""M: an LSTM over latents and the beams sent (eq. 11), and the mixture over the next latent (eq. 12)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from isac_agents.learned.world_model.vision import BINS_PER_UNIT, waves

TOKEN_WIDTH, POOLS, POINTER_WIDTH = 64, 2, 48


class Mixture(NamedTuple):
    """Diagonal Gaussians: log_weight (..., components), and mean and std (..., components, size)."""

    log_weight: Tensor
    mean: Tensor
    std: Tensor

    def log_density(self, value: Tensor) -> Tensor:
        """Less a constant."""
        z = (value[..., None, :] - self.mean) / self.std
        return (self.log_weight - (0.5 * z.square() + self.std.log()).sum(-1)).logsumexp(-1)

    def likeliest(self) -> tuple[Tensor, Tensor]:
        """The mean and std of the heaviest component."""
        index = self.log_weight.argmax(-1)[..., None, None]
        return self.mean.take_along_dim(index, -2)[..., 0, :], self.std.take_along_dim(index, -2)[..., 0, :]

    def average(self) -> Tensor:
        return (self.log_weight.exp()[..., None] * self.mean).sum(-2)


class Belief(NamedTuple):
    summary: Tensor  # (batch, time, hidden): all that the heads know of the past
    user: Mixture  # over the user's (angle bin, range bin) at the next step


class Memory(nn.Module):
    def __init__(self, token_size: int, hidden: int, beams: int) -> None:
        super().__init__()
        self.beams = beams
        self.embed = nn.Sequential(nn.Linear(token_size, TOKEN_WIDTH), nn.ReLU(True), nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH))
        self.attend = nn.Linear(TOKEN_WIDTH, POOLS)
        self.frame = nn.Sequential(nn.Linear((POOLS + 1) * TOKEN_WIDTH + 13, hidden), nn.SiLU())
        self.lstm = nn.LSTM(hidden, hidden, batch_first=True)
        self.summarise = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.SiLU())
        self.query, self.key = nn.Linear(hidden, POINTER_WIDTH), nn.Linear(TOKEN_WIDTH, POINTER_WIDTH)
        self.from_echo, self.from_memory = nn.Linear(POINTER_WIDTH, 5), nn.Linear(hidden, 2 * 5)

    def forward(
        self, slots: tuple[Tensor, Tensor, Tensor], beam: Tensor, turn: Tensor, state: tuple[Tensor, Tensor] | None
    ) -> tuple[Belief, tuple[Tensor, Tensor]]:
        """`slots` is what V's `tokens` gives. `beam` lit each frame, and `turn` is how far it moved since the last."""
        tokens, presence, anchors = slots
        embedded, absent = self.embed(tokens), torch.log(presence + 1e-4)
        attention = (self.attend(embedded) + absent[..., None]).softmax(-2)
        pooled = (attention.transpose(-1, -2) @ embedded).flatten(-2)
        sent = torch.stack([2 * beam / self.beams - 1, turn.clamp(-3, 3) / 2, (turn / 8).tanh()], -1)
        frame = self.frame(torch.cat([pooled, embedded.amax(-2), sent, waves(beam, self.beams)], -1))
        remembered, state = self.lstm(frame, state)
        summary = self.summarise(torch.cat([remembered, frame], -1))

        # The user is a small step from one of the echoes, or near the beam, or where memory alone says.
        near_echo = self.from_echo((self.key(embedded) + self.query(summary)[..., None, :]).relu_())
        near_beam, recalled = self.from_memory(summary).chunk(2, -1)
        angle = torch.stack([beam + 2 * near_beam[..., 1], self.beams * (0.5 + recalled[..., 1] / 4)], -1)
        reach = BINS_PER_UNIT * (1.5 + torch.stack([near_beam[..., 2], recalled[..., 2]], -1))
        mean = torch.cat([anchors + near_echo[..., 1:3], torch.stack([angle, reach], -1)], -2)
        logits = torch.cat([near_echo[..., 0] + absent, near_beam[..., :1], recalled[..., :1]], -1)
        log_std = torch.cat([near_echo[..., 3:] - 1, near_beam[..., None, 3:] + 1, recalled[..., None, 3:] + 1.5], -2)
        return Belief(summary, Mixture(logits.log_softmax(-1), mean, 0.03 + log_std.clamp(max=4).exp())), state


class Dynamics(nn.Module):
    """The mixture-density head: the next latent, given the belief and the beam that will light it."""

    def __init__(self, hidden: int, latent_size: int, mixtures: int, beams: int) -> None:
        super().__init__()
        self.mixtures, self.beams = mixtures, beams
        self.layers = nn.Sequential(
            nn.Linear(hidden + 14, hidden // 2), nn.SiLU(), nn.Linear(hidden // 2, mixtures * (1 + 2 * latent_size))
        )

    def forward(self, summary: Tensor, user_bins: Tensor, next_beam: Tensor, guesses: Tensor) -> Mixture:
        offset = user_bins[..., 0] - next_beam
        aim = [offset.tanh(), (offset / 4).tanh(), torch.sinc(offset).square(), user_bins[..., 1].clamp(min=1).log() - 3]
        out = self.layers(torch.cat([summary, torch.stack(aim, -1), waves(next_beam, self.beams)], -1))
        out = out.unflatten(-1, (self.mixtures, -1))
        shift, log_std = out[..., 1:].chunk(2, -1)
        start = guesses[..., [int(k >= (self.mixtures + 1) // 2) for k in range(self.mixtures)], :]
        return Mixture(out[..., 0].log_softmax(-1), start + 0.25 * shift, 0.02 + (log_std.clamp(max=3) - 1).exp())
