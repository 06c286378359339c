import re

import numpy as np
import pytest
from helpers import ROOT, simulate_binary_responses
from scipy.special import expit, log_ndtr

import ogive
from ogive.fitting.sampling import compiler
from ogive.study.plugins.loader import PluginLoader


@pytest.mark.faults
def test_documented_model_recovers_its_extra_parameter(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    (source,) = [block for block in blocks if "ogive.Parameter" in block]
    (tmp_path / "lpe.py").write_text(source)
    rng = np.random.default_rng(0)
    p = expit(1.8 * (rng.standard_normal((1500, 1)) - np.linspace(-1, 2, 8))) ** 0.35
    result = ogive.analyze(
        rng.random(p.shape) < p, [f"{tmp_path}/lpe.py:lpe", "2PL"], chains=2, draws=500
    )
    assert result.items.query("model == 'LPE'")["exponent"].median() == pytest.approx(
        0.35, abs=0.25
    )
    assert result.models.set_index("model")["elpd_loo"].idxmax() == "LPE"

    result.write(tmp_path)  # the saved calibration needs no plug-in
    (tmp_path / "lpe.py").unlink()
    new_responses = rng.random((20, 8)) < 0.5
    loaded_theta, expected_theta = (
        analysis.calibration.score(new_responses)["theta"]
        for analysis in (ogive.load(tmp_path), result)
    )
    assert loaded_theta.to_numpy() == pytest.approx(expected_theta.to_numpy(), abs=1e-5)


@pytest.mark.faults
def test_link_with_mismatched_stan_form_is_rejected():
    probit = PluginLoader(ROOT).load_model("config/starter/plugin.py:probit").value
    mismatched_link = ogive.Link(
        "x", lambda eta: log_ndtr(-1.1 * eta), lambda eta: log_ndtr(1.1 * eta), probit.link.stan
    )
    with pytest.raises(ogive.UserError, match=r"NumPy and Stan forms .* disagree"):
        ogive.fit(simulate_binary_responses(50, 4), ogive.Model("steeper", mismatched_link))


def test_unnormalized_link_is_rejected():
    unnormalized_link = ogive.Link("x", log_ndtr, log_ndtr, "never compiled")
    with pytest.raises(ogive.UserError, match="sum to 1"):
        ogive.fit(simulate_binary_responses(50, 4), ogive.Model("unsummed", unnormalized_link))


def test_corrupt_executable_is_recompiled(tmp_path, monkeypatch):
    executables = []

    def compile_stan_file(file, **_):
        executables.append(file.with_suffix(""))
        executables[-1].write_text("a program")
        executables[-1].chmod(0o755)
        return executables[-1]

    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path))
    monkeypatch.setattr("cmdstanpy.compile_stan_file", compile_stan_file)
    get_executable = compiler.get_executable.__wrapped__
    assert get_executable("two_tier") == get_executable("two_tier")
    assert len(executables) == 1
    get_executable("two_tier").write_text("a pro")
    assert get_executable("two_tier").read_text() == "a program"
    assert len(executables) == 2
