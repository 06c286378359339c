# What pip cannot supply. `make env` builds this as .conda/, and adds pyproject.toml's libraries.
name: ogive
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - cmdstan>=2.39
  - pip
