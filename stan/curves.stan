// Compute log_below and log_odds, both of which start as eta. Links are numbered as in
// models/links.py. Temporaries stop stanc from substituting functions that Stan does not vectorise.
if (link == 1) {
  matrix[K, n_nodes] p0 = inv_logit(-eta);
  log_below = log(p0);
} else if (link == 2) {
  log_below = log_gumbel_survival(eta);
  log_odds = log_complement(log_below) - log_below;
} else if (link == 3) {
  matrix[K, n_nodes] log_at_least = log_gumbel_survival(-eta);
  log_below = log_complement(log_at_least);
  log_odds = log_at_least - log_below;
} else {
  // The extras are guessing, slipping and asymmetry, in that order, up to n_extra.
  vector[I] lower_asymptote = extra[1:I];
  vector[I] span = 1 - lower_asymptote;
  if (n_extra > 1) {
    span -= extra[(I + 1):(2 * I)];
  }
  matrix[K, n_nodes] scaled_curve = inv_logit(eta);
  if (n_extra > 2) {
    vector[I] asymmetry = extra[(2 * I + 1):];
    vector[I] w_logistic = (1 - sqrt(4 * exp(-4) + (1 - 4 * exp(-4)) * square(asymmetry)))
                           / (1 - 4 * exp(-4));
    vector[I] w_cll = span .* (1 - w_logistic + asymmetry) / 2;
    vector[I] w_nll = span .* (1 - w_logistic - asymmetry) / 2;
    w_logistic = span .* w_logistic;
    matrix[K, n_nodes] minus_hazard = -exp(-0.45) * exp(0.707 * eta);
    scaled_curve = diag_pre_multiply(w_logistic[item_index], scaled_curve)
                   - diag_pre_multiply(w_cll[item_index], exp(minus_hazard))
                   + diag_pre_multiply(w_nll[item_index], exp(exp(-0.9) ./ minus_hazard));
    lower_asymptote += w_cll;
  } else {
    scaled_curve = diag_pre_multiply(span[item_index], scaled_curve);
  }
  // Rounding could take P to 0 or 1, so it is kept 1e-14 away from both.
  lower_asymptote += 1e-14;
  matrix[K, n_nodes] p1 = lower_asymptote[item_index] * node_ones + scaled_curve;
  matrix[K, n_nodes] p0 = (1 + 2e-14) - p1;
  log_below = log(p0);
  log_odds = log(p1) - log_below;
}
