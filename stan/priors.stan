// Components of the priors. Log densities omit their constants.

// values ~ normal(their sample mean, within_sd), and that mean ~ normal(prior_mean, between_sd).
// A fixed prior on each value would accumulate over items and shift the whole scale.
real exchangeable_log_prior(vector values, real within_sd, real prior_mean, real between_sd) {
  real sample_mean = sum(values) / rows(values);
  return -0.5 * (dot_self(values - sample_mean) / square(within_sd)
                 + square((sample_mean - prior_mean) / between_sd));
}

// The weak prior of asinh(direction * a), which is linear near 0 and logarithmic for steep items.
real weak_slope_log_prior(vector asinh_slopes) {
  return exchangeable_log_prior(asinh_slopes, 0.5, 1, 1);
}

// The weak prior of each item's mean intercept.
real weak_location_log_prior(vector locations) {
  return exchangeable_log_prior(locations, 3, 0, 5);
}

// Map a standard normal score to a standard exponential variate.
real exponential_quantile(real score) {
  return -std_normal_lcdf(-score);
}

// The transforms of models/parameters.py: 1 identity, 2 exp, 3 share, 4 asymmetry.
vector transform_score(vector score, int transform, real top, real power) {
  vector[rows(score)] value = score;
  if (transform == 2) {
    value = exp(score);
  } else if (transform == 3) {
    vector[rows(score)] share = 1e-300 + 0.5 * erfc(score / -sqrt2());
    value = top * exp(power * log(share));
  } else if (transform == 4) {
    vector[rows(score)] k = 30 * tanh(sinh(score) / 15); // 2 sinh(score), bounded against overflow
    value = sinh(k) ./ (cosh(k) + exp(2) / 2);
  }
  return value;
}
