# The programs that ogive is compared with. `make benchmark` builds this as .conda-peers/.
name: ogive-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14 # nutpie has no build for 3.15
  - r-base
  - r-brms
  - r-jsonlite
  - r-mirt
  - r-simdesign
  - r-tam
  - pip
  - pip:
      - mirt
      - nutpie[pymc]
