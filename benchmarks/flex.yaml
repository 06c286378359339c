# FLEX on the paper's 16 conditions. `python benchmarks/flex.py DIR` reads the results.
# These are the `paper` preset's first data sets, so a run in a copy of its results directory fits only FLEX.
seed: 2024
replications: 50
block_size: 50
methods: [IA, TA, candidates, FLEX]
