# How well is ability recovered as responses go missing, and what does scoring them as wrong cost?
replications: 100
generators:
  - name: 2PL
    options: {missing: [0.1, 0.4], missing_by: [random, ability, booklet]}
n_persons: [300]
n_items: [20]
methods:
  - {name: 2PL, options: {estimator: map}}
  - mine.py:zero_filled
outcomes: [theta]
