from scipy.special import chdtrc, expit

import ogive


def twins(rng, n_items, shift: float = 0.0):
    """Draw 2PL items, of which the second is `shift` logits harder than the first."""
    d = rng.normal(0, 1, n_items)
    d[1] = d[0] - shift
    return ogive.TrueItems(lambda theta: expit(1.5 * theta + d), parameters={"d": d})


def run_mcnemar_test(evidence):
    """Test whether the first two items are equally difficult."""
    first, second = evidence.responses.codes[:, :2].T
    n01, n10 = (first < second).sum(), (first > second).sum()  # the discordant counts
    statistic = (n01 - n10) ** 2 / (n01 + n10)
    return ogive.Estimate(values={"p": chdtrc(1, statistic)})


mcnemar = ogive.Method(run_mcnemar_test, needs_fits=False)


def rejects(estimate, truth):
    return {"rejects": estimate.values["p"] < 0.05}
