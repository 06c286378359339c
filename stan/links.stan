// Functions shared by the built-in links. A user's link replaces this file and curves.stan.
//
// eta is (threshold, node), is monotone along each row, and lies within 340 of 0. Stan
// vectorises exp and log, but not log1m_exp. Temporaries stop stanc from substituting it.

// -exp(eta). Far in the tail it would absorb every other term of the sums that it enters, so it
// saturates at -1e6.
matrix log_gumbel_survival(matrix eta) {
  matrix[rows(eta), cols(eta)] result = -exp(eta);
  if (sum(result) < -1e7) {
    result ./= sqrt(1 + square(1e-6 * result));
  }
  return result;
}

// log(1 - exp(log_survival)), to 1e-8.
matrix log_complement(matrix log_survival) {
  // Near 0 the subtraction cancels catastrophically. There p is proportional to log_survival, so
  // it is evaluated at a shifted argument and rescaled.
  int is_near_zero
    = sum(inv(log_survival[:, 1]) + inv(log_survival[:, cols(log_survival)])) < -1e8;
  matrix[rows(log_survival), cols(log_survival)] shifted = log_survival;
  if (is_near_zero) {
    shifted = log_survival - 1e-8;
  }
  matrix[rows(shifted), cols(shifted)] survival = exp(shifted);
  matrix[rows(shifted), cols(shifted)] p = -survival;
  p += 1;
  if (is_near_zero) {
    p .*= log_survival ./ shifted;
  }
  return log(p);
}
