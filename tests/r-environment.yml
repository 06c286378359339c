# The R that the tests of plug-ins in R use. `make test` builds this as .conda-r/.
name: ogive-r
channels:
  - conda-forge
  - nodefaults
dependencies:
  - r-base
  - r-mirt
