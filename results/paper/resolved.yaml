folder: .
seed: 2024
replications: 100
target_mcse: {}
max_replications: null
block_size: null
generators: [2PL, 2MPL, GLL_la, GLL_ua]
n_persons: [100, 250]
n_items: [10, 20]
exclude: []
fixed_items: false
models: [1PL, 2PL, 1CLL, 2CLL, 1NLL, 2NLL]
methods: [IA, TA, MS, KS, EQ, candidates]
outcomes: [curves]
quantiles: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
truth: population
ties: row-order
priors:
  mu_b: [0.0, 1.0]
  s_b: [0.25, 0.5]
  mu_a: [0.0, 0.5]
  s_a: 3.0
sampler: {chains: 2, draws: 400, min_ess: 400.0, max_rhat: 1.02, max_divergent: 
    0.005, retries: 3}
stability: null
datasets:
  blot: {file: blot, ties: row-order}
  sai:
    dichotomize: '2'
    file: sai
    analysis: stability
    model: [2PL, GRM, GPCM]
    estimator: [mml, map, mcmc]
    priors: paper
  sai_longitudinal:
    dichotomize: '2'
    file: sai
    analysis: stability
    model: [two-tier]
    estimator: [map]
    priors: paper
