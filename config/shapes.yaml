# FLEX against the paper's methods, under eight shapes of curve. See docs/flex.md.
seed: 2027
replications: 50
generators: [2PL, 2MPL, GLL_la, CLL, mixed, LPE, 3PL, 4PL]
n_persons: [100, 250, 1000]
n_items: [10, 20]
exclude: [{n_persons: 100, n_items: 20}, {n_persons: [250, 1000], n_items: 10}]
methods: [IA, TA, KS, 2PL, 3PL, FLEX]
outcomes: [curves, theta]
