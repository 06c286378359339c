# Error rates of three DIF tests under five shapes of curve. See docs/dif.md.
# Without impact, only the shapes that suit the 2PL best and worst are run.
seed: 2027
replications: 25
generators:
  - name: 2PL
    options: &crossed {focal_share: 0.5, impact: [0, 1], dif_items: 4, dif_size: [0, 0.5]}
  - name: CLL
    options: &with_impact {focal_share: 0.5, impact: 1, dif_items: 4, dif_size: [0, 0.5]}
  - {name: NLL, options: *with_impact}
  - {name: LPE, options: *with_impact}
  - {name: 3PL, options: *crossed}
n_persons: [500, 3000]
n_items: [20]
methods:
  - MH
  - {name: DIF, options: {model: [2PL, FLEX]}}
outcomes:
  - {name: rejection, options: {non_null: has_dif}}
