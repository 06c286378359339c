# A subset of the published design, and the BLOT example.
replications: 12
generators: [2PL, 2MPL, GLL_la, GLL_ua]
n_persons: [100]
n_items: [10]

datasets:
  blot: {file: blot, ties: row-order}
