# At what N does a test of this design have a stable metric?
replications: 50
generators: [2PL]
n_persons: [100, 250, 500, 1000, 2500]
n_items: [5, 10, 20]
methods: []
stability: {estimator: map}
