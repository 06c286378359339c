# Compares the published weights with those of LOO with sampled abilities, in the 16 conditions.
# `python benchmarks/replication.py --sampled-loo DIR` compares the results with them.
replications: 20
methods: [plugin.py:weights]
outcomes: [plugin.py:get_values]
