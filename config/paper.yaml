# The full study of Setti & Feuerstahler (2024), and the analyses of Feuerstahler (2023).
seed: 2024
replications: 100
generators: [2PL, 2MPL, GLL_la, GLL_ua]
n_persons: [100, 250]
n_items: [10, 20]

datasets:
  blot: {file: blot, ties: row-order}
  # The sai example replaces the stability paper's OHIP-5 data, which we do not have.
  sai:
    file: sai
    analysis: stability
    model: [2PL, GRM, GPCM]
    estimator: [mml, map, mcmc]
    priors: paper
    dichotomize: 2
  sai_longitudinal:
    file: sai
    analysis: stability
    model: two-tier
    estimator: map
    priors: paper
    dichotomize: 2
