# How often do AIC and BIC choose correctly between the Rasch model and the 2PL?
replications: 200
generators:
  - name: selection.py:generate_items
    options: {slope_sd: [0, 0.3]}
n_persons: [500, 1500]
n_items: [10]
methods:
  - name: selection.py:selection
    options: {criterion: [aic, bic]}
outcomes: [selection.py:score_selection]
