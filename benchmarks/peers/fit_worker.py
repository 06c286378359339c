"""Fit by PyPI mirt, with SEs and EAP scores. Each line of input is a request from fits.py."""

import json
import sys
import time

import mirt
import numpy as np

for line in sys.stdin:
    request = json.loads(line)
    codes = np.fromfile(request["path"], np.int8).reshape(-1, request["items"]).astype(int)
    options = {"model": request["model"], "accelerate": request["variant"] or "none"}
    if request["model"] == "Rasch":  # its own 1PL does not estimate the variance
        equal_slopes = ("discrimination", list(range(request["items"])))
        options |= {"model": "2PL", "constraints": [equal_slopes]}
    start = time.process_time()
    fit = mirt.fit_mirt(
        codes,
        n_quadpts=request["nodes"],
        tol=1e-4 * request["tightening"],
        max_iter=5000,
        **options,
    )
    mirt.fscores(fit, codes, n_quadpts=request["nodes"])
    seconds = time.process_time() - start
    print(json.dumps({"seconds": seconds, "log_lik": fit.log_likelihood}), flush=True)
