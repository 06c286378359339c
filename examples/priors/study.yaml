# How much do the priors move a small sample's item parameters? Each set is fitted to the same data.
replications: 100
generators: [2PL]
n_persons: [100]
n_items: [10]
fixed_items: true # so that bias can be given item by item
priors:
  - {name: usual}
  - {name: wide, mu_a: [0, 1.5], s_a: 1}
  - {name: flat slopes, mu_a: [-0.5, 0.1]}
methods: [2PL]
outcomes: [parameters, curves]
