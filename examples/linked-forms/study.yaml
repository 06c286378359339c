# How many people are needed to estimate Rasch difficulties from two forms with six common items?
# The design is Example 1 of Schroeders & Gnambs (2025), doi 10.1177/25152459251314798.
replications: 500
generators: [forms.py:generate_forms]
n_persons: [200, 400, 600]
n_items: [30]
methods:
  - {name: Rasch, options: {estimator: mml}}
outcomes: [parameters]
