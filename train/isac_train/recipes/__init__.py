"""How each learned agent is trained."""

RECIPES = {
    "ppo": "isac_train.recipes.ppo:PpoRecipe",
    "wm4isac": "isac_train.recipes.wm4isac:Wm4IsacRecipe",
    "beam-rnn": "isac_train.recipes.beam_rnn:BeamRnnRecipe",
}
