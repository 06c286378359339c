# Does a test that the first two items are equally hard hold its 5% level?
replications: 10000
generators:
  - name: mine.py:twins
    options: {shift: 0} # [0, 0.4, 0.8] would also give its power
n_persons: [300]
n_items: [5]
methods: [mine.py:mcnemar]
outcomes: [mine.py:rejects]
