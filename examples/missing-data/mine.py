import ogive


def standardize_sum_scores(evidence):
    """Estimate theta by the standardised sum score, with missing responses counted as wrong."""
    sum_scores = (evidence.responses.codes == 1).sum(axis=1)
    return ogive.Estimate(theta=(sum_scores - sum_scores.mean()) / sum_scores.std())


zero_filled = ogive.Method(standardize_sum_scores, needs_fits=False)
