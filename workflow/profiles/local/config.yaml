# `ogive run` uses this unless given another profile.
executor: local
