// The longitudinal two-tier model: P(y_it = 1) = logistic(a_i theta_t + g_i gamma_i + d_i).
//
// Given the thetas, each gamma is integrated out separately. An item's responses over time have
// likelihood exp(sum of eta where y = 1) / prod (1 + exp(eta)). That product is the sum, over
// subsets of the times, of exp(sum of eta), which makes it one matrix product for all nodes.
functions {
#include priors.stan
}
data {
  int<lower=1> n_free;
  int<lower=0, upper=2> priors; // 0 none, 1 weak, 2 the stability paper's
  int<lower=0, upper=1> sampling;
  vector<lower=0, upper=1>[n_free] positive; // 1 for a parameter that is stored on the log scale
  vector[n_free * sampling] centre;
  matrix[n_free * sampling, n_free * sampling] factor;

  int<lower=1> n_items;
  vector[n_items] direction; // -1 for an item that loads negatively on theta
  int<lower=2, upper=4> n_times;
  int<lower=1> n_patterns;
  int<lower=1> n_nodes;
  int<lower=1> n_gammas;
  int<lower=1> n_cells; // a cell is an item and a set of times at which it was answered
  array[n_cells] int item_index;
  matrix[n_cells, n_times] answered;
  array[n_patterns, n_items] int cell_index;
  array[n_times] matrix[n_patterns, n_items] y1; // 1 where the response is 1
  vector[n_patterns] counts;
  matrix[n_times, n_nodes] nodes; // independent standard normals
  vector[n_nodes] weights;
  matrix[n_gammas, 1] gammas;
  row_vector[n_gammas] gamma_weights;
}
transformed data {
  int I = n_items;
  int T = n_times;
  int S = to_int(2 ^ T);
  matrix[S, T] subsets;
  for (s in 1:S) {
    for (t in 1:T) {
      subsets[s, t] = ((s - 1) %/% to_int(2 ^ (t - 1))) % 2;
    }
  }
  row_vector[S] subset_sizes = (subsets * ones_vector(T))';
  array[n_cells] matrix[n_gammas, S] subset_mask; // 1 for the subsets of a cell's times
  array[n_cells + 1] int first_row = ones_int_array(n_cells + 1); // one row per sum score
  for (k in 1:n_cells) {
    for (s in 1:S) {
      subset_mask[k, :, s] = rep_vector(dot_product(subsets[s], answered[k]) == subset_sizes[s],
                                        n_gammas);
    }
    first_row[k + 1] = first_row[k] + to_int(sum(answered[k])) + 1;
  }
  int n_rows = first_row[n_cells + 1] - 1;
  matrix[n_patterns, n_rows] design = rep_matrix(0, n_patterns, n_rows);
  for (p in 1:n_patterns) {
    for (i in 1:I) {
      design[p, first_row[cell_index[p, i]] + to_int(sum(y1[:, p, i]))] = 1;
    }
  }
  matrix[n_gammas, 1] gamma_ones = rep_matrix(1, n_gammas, 1);
  vector[T + 1] scores = linspaced_vector(T + 1, 0, T);
  matrix[T + 1, n_gammas] score_weights = rep_matrix(gamma_weights, T + 1);
  // Buffers. A struct-of-arrays variable aliases the data that initialises it and overwrites
  // that data, so these must not be used for anything else.
  matrix[T, n_nodes] theta_buffer = rep_matrix(nodes[1], T);
  matrix[n_rows, n_nodes] terms_buffer = rep_matrix(0, n_rows, n_nodes);
  matrix[n_patterns, T] slopes_buffer = rep_matrix(0, n_patterns, T);
}
parameters {
  vector[n_free] x;
}
transformed parameters {
  // The sampler's x is near standard normal. An optimiser ignores the Jacobian.
  vector[n_free] point = x;
  if (sampling) {
    point = centre + factor * x;
  }
  // a, d and g; then, for each later time, its mean and its row of the Cholesky factor.
  vector[n_free] values = (1 - positive) .* point + positive .* exp(positive .* point);
  jacobian += dot_product(positive, point);
  vector[I] a = values[1:I];
  if (priors != 2) {
    a = direction .* sinh(values[1:I]);
  }
  vector[I] d = values[(I + 1):(2 * I)];
  vector[I] g = values[(2 * I + 1):(3 * I)];
  real log_lik;
  {
    matrix[T, n_nodes] theta = theta_buffer;
    matrix[n_patterns, T] slopes = slopes_buffer;
    for (t in 1:T) {
      int start = 3 * I + (t * (t + 1)) %/% 2 - 2;
      if (t > 1) {
        theta[t] = sum(values[start:start]) + values[(start + 1):(start + t)]' * nodes[1:t];
      }
      slopes[:, t] = y1[t] * a;
    }
    matrix[S, n_nodes] subset_theta = subsets * theta;
    matrix[n_rows, n_nodes] terms = terms_buffer;
    for (k in 1:n_cells) {
      int i = item_index[k];
      int n = first_row[k + 1] - first_row[k];
      vector[n_gammas] specific = gammas * g[i:i] + gamma_ones * d[i:i];
      matrix[n_gammas, n_nodes] product = (subset_mask[k] .* exp(specific * subset_sizes))
                                          * exp(sum(a[i:i]) * subset_theta);
      terms[first_row[k]:(first_row[k + 1] - 1)]
        = log((score_weights[1:n] .* exp(scores[1:n] * specific')) * inv(product));
    }
    log_lik = dot_product(counts, log(exp(design * terms + slopes * theta) * weights));
  }
}
model {
  target += log_lik;
  if (priors == 1) {
    target += weak_slope_log_prior(values[1:I]) + weak_location_log_prior(d);
    g ~ normal(0, 2); // the sign of g is unidentified
  } else if (priors == 2) {
    a ~ lognormal(0, 0.5);
    d ~ std_normal();
    g ~ lognormal(0, 0.25);
  }
  if (sampling) {
    for (t in 2:T) {
      int start = 3 * I + (t * (t + 1)) %/% 2 - 2;
      real sd_t = sqrt(dot_self(values[(start + 1):(start + t)]));
      target += std_normal_lpdf(values[start:start]) + lognormal_lpdf(sd_t | 0, 0.5);
      // LKJ(1) for the row's direction, and the Jacobian of its length and direction.
      target += (T - t + 1) * log(sum(values[(start + t):(start + t)]) / sd_t)
                - (t - 1) * log(sd_t);
    }
  }
}
