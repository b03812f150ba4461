"""Teach `beam-rnn` the beam of `perfect-switch`, and nothing else."""

from torch import Tensor

from isac_agents.learned.world_model.memory import Belief
from isac_train.recipes.echo_recipe import EchoRecipe, EchoSettings
from isac_train.recipes.recipe import Task


class BeamRnnRecipe(EchoRecipe):
    Settings = EchoSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task, with_sinr=False)

    def losses(self, batch: dict[str, Tensor], belief: Belief) -> dict[str, Tensor]:
        quality = (batch["blocked"] * batch["nlos"] + (1 - batch["blocked"]) * batch["los"]).square()
        target = quality / (quality.sum(-1, keepdim=True) + 1e-9)
        return {"beam": -(target * self.network.heads(belief, batch["tokens"]).los.log_softmax(-1)).sum(-1)}
