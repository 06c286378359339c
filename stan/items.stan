// Every one-trait model, under every prior, with theta integrated out.
//
// Threshold k of item i has eta = a_i theta + d_k. A binary item has one threshold.
//
// There are no transformed parameters, since printing them takes an eighth of a small fit. Python
// recomputes them from x, z and r, and a test compares the two likelihoods.
//
// Every vector and matrix of parameters must stay struct-of-arrays, which is several times as
// fast. `stanc --O1 --debug-mem-patterns` shows which do, and a test checks it.
functions {
#include links.stan
#include priors.stan
}
data {
  // The test. Non-final thresholds come first, then the final threshold of each item.
  int<lower=1> I; // items
  int<lower=0> G; // gaps between an item's thresholds
  array[I + G] int item_index;
  array[G] int next_threshold; // the next threshold of the same item
  array[I] int first_threshold; // each item's first threshold
  vector[I] direction; // -1 for an item that loads negatively on theta

  // The responses, in the layout of fitting/sampling/program.py.
  int<lower=1> n_batches;
  int<lower=1> n_rows;
  int<lower=1> n_columns;
  int<lower=1> n_sums;
  array[n_batches] matrix[n_rows, n_columns] design;
  array[n_batches] vector[n_rows] counts;
  array[n_batches] int first_node; // node window: see fitting/sampling/windows.py
  array[n_batches] int last_node;
  matrix[n_sums, I] sum_weights;
  int<lower=1> n_nodes;
  row_vector[n_nodes] nodes;
  array[n_batches] vector[n_nodes] weights; // the ability distribution of the batch's group

  // The model.
  int link;
  int<lower=0, upper=1> graded; // or else partial credit
  int<lower=0, upper=1> free_slopes;
  int<lower=0> n_extra; // further parameters of each item; see models/parameters.py
  array[n_extra] int transform;
  array[n_extra] vector[6] extra_settings; // mean, test_sd, item_sd, pooled, top, power
  array[n_extra] vector[I] extra_mask; // 0 if the item does not have the parameter

  // The priors: 0 none, 1 weak, 2 the stability paper's, 3 hierarchical.
  int<lower=0, upper=3> priors;
  vector[2] prior_mu_b;
  vector[2] prior_s_b;
  vector[2] prior_mu_a;
  real<lower=0> prior_s_a;
  int<lower=0> slope_df; // 0 if the slopes are lognormal

  // The coordinates, which leave the posterior unchanged. See fitting/layout.py for the first
  // group, and fitting/sampling/coordinates.py for the second.
  real link_mean;
  real<lower=0> link_variance;
  matrix[I + G, G] gap_matrix; // from gaps to each threshold's distance from its item's anchor
  int<lower=1> n_free;
  int<lower=0, upper=1> sampling;
  int<lower=0> n_rotated; // I if slopes are pooled
  vector[n_free * sampling] centre;
  matrix[n_free * sampling, n_free * sampling] factor;
  matrix[priors == 3 ? I + G + 3 : 0, n_rotated] coupling;
  matrix[priors == 3 ? I + G + 3 + n_rotated : 0, n_extra * I] shear;
  matrix[n_rotated, n_rotated] basis;
  vector[n_rotated] precision;
  vector[n_rotated] precision_weighted_mean;
  vector[2] s_a_score_moments;
  array[n_extra] int centred; // 1 if u holds asinh(score): see fitting/sampling/latent.py
}
transformed data {
  int K = I + G;
  int n_slopes = free_slopes && priors != 3 ? I : 1;
  int n_core = n_free - n_extra * (I + 2);
  vector[I] item_ones = ones_vector(I);
  row_vector[n_nodes] node_ones = ones_row_vector(n_nodes);
  array[K] int item_first_threshold = first_threshold[item_index];

  matrix[I, G ? K : 0] item_indicator = rep_matrix(0, I, G ? K : 0); // 1 at an item's thresholds
  // Row k is 1 at threshold k and at the lower thresholds of the same item.
  matrix[graded ? 0 : K, K] cumulative_sum_matrix = identity_matrix(K)[1:(graded ? 0 : K)];
  if (G) {
    for (k in 1:K) {
      item_indicator[item_index[k], k] = 1;
    }
    if (!graded) {
      for (k in 1:G) {
        cumulative_sum_matrix[next_threshold[k]] += cumulative_sum_matrix[k];
      }
    }
  }
  vector[I] n_thresholds = G ? item_indicator * ones_vector(K) : item_ones;

  // Buffers. A struct-of-arrays variable aliases the data that initialises it and overwrites
  // that data, so these must not be used for anything else.
  matrix[n_columns, n_nodes] terms_buffer = rep_matrix(1, n_columns, n_nodes);
  vector[n_extra * I] extra_buffer = zeros_vector(n_extra * I);
}
parameters {
  vector[n_free] x;
  vector[n_rotated] z;
  array[n_rotated > 0] real r;
}
model {
  vector[I] a = item_ones;
  vector[K] d;
  vector[n_extra * I] extra = extra_buffer;
  real log_prior = 0;
  real log_jacobian = 0;
  {
    // u holds probits, gaps and slopes; then mu_b and log s_b, if any; then the extras' scores.
    vector[n_free] u = x;
    if (sampling) {
      u = centre + factor * x;
    }

    for (j in 1:n_extra) {
      int start = n_core + (j - 1) * (I + 2);
      vector[I] item_effects = u[(start + 3):(start + 2 + I)];
      real item_sd = extra_settings[j, 3];
      if (extra_settings[j, 4] > 0) {
        item_sd *= exponential_quantile(sum(u[(start + 2):(start + 2)]));
      }
      real test_mean = extra_settings[j, 1]
                       + extra_settings[j, 2] * sum(u[(start + 1):(start + 1)]);
      if (centred[j]) {
        log_jacobian += sum(log(cosh(item_effects))) - I * log(item_sd);
        item_effects = (sinh(item_effects) - test_mean) / item_sd;
      }
      vector[I] score = test_mean + item_sd * item_effects;
      extra[((j - 1) * I + 1):(j * I)]
        = extra_mask[j] .* transform_score(score, transform[j], extra_settings[j, 5],
                                           extra_settings[j, 6]);
      log_prior -= 0.5 * (dot_self(u[(start + 1):(start + 2)])
                          + (priors > 0) * dot_self(item_effects));
    }

    vector[n_core] v = u[1:n_core]; // determines the slopes, and then the intercepts
    if (priors == 3) {
      real mu_a;
      vector[n_rotated] rotated_deviations = z;
      if (n_rotated) {
        // log a - mu_a has the SD s_a. Under the normal prior, `basis` is orthonormal.
        real s_a_score = s_a_score_moments[1] + s_a_score_moments[2] * r[1];
        real s_a = exponential_quantile(s_a_score) / prior_s_a;
        vector[I] inverse_sd = sqrt(precision + inv_square(s_a) + 0 * z); // 0 * z: struct-of-arrays
        rotated_deviations = (precision_weighted_mean ./ inverse_sd + z) ./ inverse_sd;
        log_prior -= 0.5 * square(s_a_score);
        log_jacobian -= sum(log(inverse_sd));
        if (n_extra) {
          vector[K + 3 + I] extra_shift = shear * extra;
          v += extra_shift[1:(K + 3)];
          rotated_deviations += extra_shift[(K + 4):] ./ square(inverse_sd);
        }
        v += coupling * rotated_deviations;
        vector[I] deviation = basis * rotated_deviations;
        log_prior -= I * log(s_a);
        if (slope_df) { // Student's t, of the same SD
          log_prior -= (slope_df + 1) / 2.0
                       * sum(log(1 + square(deviation / s_a) / (slope_df - 2)));
        } else {
          log_prior -= 0.5 * dot_self(rotated_deviations) / square(s_a);
        }
        mu_a = v[K + 1] - sum(deviation) / I;
        a = direction .* exp(mu_a + deviation);
      } else {
        if (n_extra) {
          v += shear * extra;
        }
        mu_a = v[K + 1];
        a = direction * exp(mu_a) + 0 * v[1:I]; // 0 * v: struct-of-arrays
      }
      log_prior += normal_lpdf(mu_a | prior_mu_a[1], prior_mu_a[2]);
    } else {
      vector[n_slopes] abs_slopes = exp(v[(K + 1):]);
      if (priors == 2) {
        log_prior -= sum(v[(K + 1):]) + 2 * dot_self(v[(K + 1):]); // a ~ Lognormal(0, 0.5)
        log_jacobian += sum(v[(K + 1):]);
      } else {
        abs_slopes = (abs_slopes - inv(abs_slopes)) / 2; // sinh
        log_prior += priors * weak_slope_log_prior(v[(K + 1):]);
      }
      if (free_slopes) {
        a = direction .* abs_slopes;
      } else {
        a = direction * sum(abs_slopes) + 0 * v[1:I];
      }
    }

    vector[I] total_sd = sqrt(square(a) + link_variance);
    vector[I] location = link_mean + v[1:I] .* total_sd; // the anchor's d, then the mean of d
    log_jacobian += sum(log(total_sd));
    d = location[item_index];
    if (G) {
      vector[G] gaps = v[(I + 1):K];
      if (priors == 1 || priors == 3) {
        log_prior += graded ? exchangeable_log_prior(gaps, 1, 0, 1)
                            : exchangeable_log_prior(gaps, 2, 0, 2);
      }
      if (graded) {
        log_jacobian += (priors == 2) * sum(gaps);
        gaps = exp(gaps);
      }
      d += gap_matrix * gaps;
      location = (item_indicator * d) ./ n_thresholds;
    }

    if (priors == 1) {
      log_prior += weak_location_log_prior(location);
    } else if (priors == 2) {
      log_prior -= 0.5 * (graded ? dot_self(d) : dot_self(cumulative_sum_matrix * d));
    } else if (priors == 3) {
      real mu_b = v[K + 2];
      real log_s_b = v[K + 3];
      vector[I] steepness = direction .* a;
      if (slope_df) {
        // b is unidentified as a tends to 0. Without this lower bound, its prior is a funnel.
        steepness = sqrt(square(a) + 0.25);
      }
      log_prior += normal_lpdf(-direction .* location ./ steepness | mu_b, exp(log_s_b))
                   + normal_lpdf(mu_b | prior_mu_b[1], prior_mu_b[2])
                   + normal_lpdf(log_s_b | prior_s_b[1], prior_s_b[2]);
      log_jacobian -= sum(log(steepness)); // from b to d
    }
  }
  target += log_prior + sampling * log_jacobian; // a mode has no Jacobian

  vector[K] slopes = a[item_index];
  // Rows: ones; log P(c) - log P(0) for each category c > 0; and sums of log P(0) over items.
  matrix[n_columns, n_nodes] terms = terms_buffer;
  if (graded) {
    matrix[K, n_nodes] eta = slopes * nodes + d * node_ones;
    if (dot_self(square(eta[:, 1]) + square(eta[:, n_nodes])) > 300 ^ 4) {
      // Gradients square exp(eta), and would be NaN if that overflowed or reached 0. This changes
      // only probabilities under exp(-300).
      eta += log1p_exp(-340 - eta) - log1p_exp(eta - 340);
    }
    // These are initialised only because Stan would otherwise fill them with NaN.
    matrix[K, n_nodes] log_below = eta; // log P(y < c)
    matrix[K, n_nodes] log_odds = eta; // log P(y >= c) - log P(y < c)
#include curves.stan
    if (G) {
      // P(c) = P(y >= c) P(y < c + 1) (1 - the odds ratio), which is accurate in both
      // tails. Squaring keeps the log finite where a gap rounds to 0.
      matrix[G, n_nodes] odds_ratio = exp(log_odds[next_threshold] - log_odds[1:G]);
      matrix[G, n_nodes] squared_gap = 1e-30 + square(odds_ratio - 1);
      matrix[K, n_nodes] relative_to_lowest
        = log_odds + log_below - log_below[item_first_threshold];
      terms[2:(G + 1)] = relative_to_lowest[1:G] + log_below[next_threshold]
                         + 0.5 * log(squared_gap);
      terms[(G + 2):(K + 1)] = relative_to_lowest[(G + 1):K];
      terms[(K + 2):(K + 1 + n_sums)] = sum_weights * log_below[first_threshold];
    } else {
      terms[2:(K + 1)] = log_odds;
      terms[(K + 2):(K + 1 + n_sums)] = sum_weights * log_below;
    }
  } else {
    matrix[K, n_nodes] logits = (cumulative_sum_matrix * slopes) * nodes
                                + (cumulative_sum_matrix * d) * node_ones;
    matrix[I, n_nodes] normaliser = 1 + item_indicator * exp(logits);
    normaliser = -log(normaliser); // separate, or stanc treats the product as elementwise
    terms[2:(K + 1)] = logits;
    terms[(K + 2):(K + 1 + n_sums)] = sum_weights * normaliser;
  }
  for (batch in 1:n_batches) {
    int window_start = first_node[batch];
    int window_end = last_node[batch];
    target += dot_product(counts[batch],
                          log(exp(design[batch] * terms[:, window_start:window_end])
                              * weights[batch, window_start:window_end]));
  }
}
