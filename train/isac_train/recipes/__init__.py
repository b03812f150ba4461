"""How each learned agent is trained."""

RECIPES = {
    "ppo": "isac_train.recipes.ppo:PpoRecipe",
    "wm4isac": "isac_train.recipes.wm4isac:Wm4IsacRecipe",
    "beam-rnn": "isac_train.recipes.beam_rnn:BeamRnnRecipe",
    "quamoe": "isac_train.recipes.radio_map:QuaMoeRecipe",
    "ckm-unet": "isac_train.recipes.radio_map:CkmUnetRecipe",
    "vae-evt": "isac_train.recipes.vae_evt:VaeEvtRecipe",
    "coverage": "isac_train.recipes.coverage:CoverageRecipe",
}
