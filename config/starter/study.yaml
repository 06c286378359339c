# Try it with `ogive check study.yaml`, and run it with `ogive run study.yaml`.
# Every key is optional, and paths are relative to this file.
seed: 2024
replications: 10 # raise it later: only the new replications are fitted

# Conditions are generators x their options x n_persons x n_items.
generators:
  - 2PL # or 2MPL, GLL_la, GLL_ua, 3PL, 4PL, CLL, NLL, mixed, LPE, GRM, GPCM
  - name: plugin.py:power_logistic
    options: {exponent: [0.5, 2.0]} # a list makes an option a design factor
n_persons: [100]
n_items: [10]

models: [2PL, 2CLL, 2NLL, "plugin.py:probit"] # also 1PL, 1CLL, 1NLL
methods: [IA, TA, MS, KS, EQ, candidates, "plugin.py:shrunk"] # or a model, such as FLEX

# outcomes: [curves, theta, parameters]
# target_mcse: {curves_rmse: 0.002} # replicate until the Monte Carlo SE is this small
# quantiles: [0.1, 0.3, 0.5, 0.7, 0.9]
# priors: {mu_b: [0, 1], s_b: [0.25, 0.5], mu_a: [0, 0.5], s_a: 3}
# sampler: {chains: 2, draws: 400}
# stability: {estimator: map} # metric stability as a further outcome
# datasets:
#   reading: {file: answers.csv, id: pupil, missing: 99}
