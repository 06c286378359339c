from typing import Literal

from scipy.special import expit

import ogive


def generate_items(rng, n_items, slope_sd: float = 0.0):
    """Draw items whose log slopes have the SD `slope_sd`. At 0, the Rasch model is true."""
    a, b = rng.lognormal(0, slope_sd, n_items), rng.normal(0, 1, n_items)
    return ogive.TrueItems(lambda theta: expit(a * (theta - b)), parameters={"a": a, "b": b})


def select_model(evidence, criterion: Literal["aic", "bic"] = "aic"):
    """Select the model with the lowest `criterion`. Both criteria share each fit."""
    fits = {model: evidence.fit(model, estimator="mml") for model in ("Rasch", "2PL")}
    selected = min(fits, key=lambda model: getattr(fits[model], criterion))
    return ogive.Estimate(values={"selected": selected})


selection = ogive.Method(select_model, needs_fits=False)


def score_selection(estimate, truth):
    true_model = "Rasch" if (truth.parameters["a"] == 1).all() else "2PL"
    selected = estimate.values["selected"]
    return {"correct": selected == true_model, "selected": selected}
