"""The built-in models."""

from ogive.models import links
from ogive.models.families import PARTIAL_CREDIT
from ogive.models.model import Model
from ogive.models.parameters import Parameter

CANDIDATES = ("1PL", "2PL", "1CLL", "2CLL", "1NLL", "2NLL")  # the models that the paper averages


def _create_asymptote(name: str, top: float, power: float, item_sd: float) -> Parameter:
    return Parameter(name, "share", item_sd=item_sd, top=top, power=power, binary_only=True)


GUESSING = _create_asymptote("guessing", top=0.6, power=2, item_sd=0.4)
SLIPPING = _create_asymptote("slipping", top=0.35, power=3, item_sd=0.4)

# High powers concentrate the prior of both asymptotes near 0.
FLEX = Model(
    "FLEX",
    links.MIXTURE,
    extra=(
        _create_asymptote("guessing", top=0.4, power=4, item_sd=0.35),
        _create_asymptote("slipping", top=0.25, power=5, item_sd=0.25),
        Parameter("asymmetry", "asymmetry", item_sd=0.8, pooled=True),
    ),
    slope_df=5,
)

MODELS = {
    model.name: model
    for model in (
        Model("Rasch", links.LOGIT, free_slopes=False, family=PARTIAL_CREDIT, unit_slopes=True),
        Model("1PL", links.LOGIT, free_slopes=False),
        Model("2PL", links.LOGIT),
        Model("1CLL", links.CLL, free_slopes=False),
        Model("2CLL", links.CLL),
        Model("1NLL", links.NLL, free_slopes=False),
        Model("2NLL", links.NLL),
        Model("3PL", links.GUESSING, extra=(GUESSING,)),
        Model("4PL", links.ASYMPTOTES, extra=(GUESSING, SLIPPING)),
        Model("GRM", links.LOGIT),
        Model("GPCM", links.LOGIT, family=PARTIAL_CREDIT),
        FLEX,
    )
}
