"""Test every item by likelihood ratio with PyPI's mirt. Standard input is from dif_speed.py."""

import json
import sys
import time

import numpy as np
from mirt.diagnostics import compute_dif

request = json.load(sys.stdin)
codes, groups = np.array(request["codes"]), np.array(request["groups"])
seconds = []
for _ in range(int(sys.argv[1])):
    start = time.process_time()
    result = compute_dif(codes, groups, "2PL", method="likelihood_ratio")
    seconds.append(time.process_time() - start)
json.dump({"seconds": min(seconds), "statistics": result["statistic"].tolist()}, sys.stdout)
