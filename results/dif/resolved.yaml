folder: .
seed: 2027
replications: 25
block_size: null
generators:
- name: 2PL
  options:
    focal_share: [0.5]
    impact: [0.0, 1.0]
    dif_items: [4]
    dif_size: [0.0, 0.5]
- name: CLL
  options:
    focal_share: [0.5]
    impact: [1.0]
    dif_items: [4]
    dif_size: [0.0, 0.5]
- name: NLL
  options:
    focal_share: [0.5]
    impact: [1.0]
    dif_items: [4]
    dif_size: [0.0, 0.5]
- name: LPE
  options:
    focal_share: [0.5]
    impact: [1.0]
    dif_items: [4]
    dif_size: [0.0, 0.5]
- name: 3PL
  options:
    focal_share: [0.5]
    impact: [0.0, 1.0]
    dif_items: [4]
    dif_size: [0.0, 0.5]
n_persons: [500, 3000]
n_items: [20]
exclude: []
fixed_items: false
models: [1PL, 2PL, 1CLL, 2CLL, 1NLL, 2NLL]
methods:
- MH
- name: DIF
  options:
    model: [2PL, FLEX]
outcomes:
- name: rejection
  options:
    non_null: [has_dif]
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
datasets: {}
