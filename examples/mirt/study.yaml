# Do mirt, called in R, and ogive's mml recover the 2PL equally well from the same data?
replications: 200
generators: [2PL]
n_persons: [500]
n_items: [10]
methods:
  - fit.R:fit_mirt
  - {name: 2PL, options: {estimator: mml}}
outcomes: [parameters, theta]
