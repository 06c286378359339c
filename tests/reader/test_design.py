"""Designs that need groups are stopped, and those that are one population are not."""

import runpy

import numpy as np
import pytest
from helpers import ROOT, simulate_binary_responses

import ogive
from ogive.responses.design import describe_design_error
from ogive.responses.responses import Responses

DESIGNS = runpy.run_path(ROOT / "benchmarks/forms.py")["DESIGNS"]
UNEQUAL_DESIGNS = [name for name in DESIGNS if "apart" in name or "weaker" in name]


def simulate_data(design):
    codes = DESIGNS[design](np.random.default_rng(0))
    return np.where(codes < 0, np.nan, codes)


@pytest.mark.parametrize("design", DESIGNS)
def test_only_forms_with_unequal_takers_are_stopped(design):
    responses = Responses.from_codes(DESIGNS[design](np.random.default_rng(0)))
    assert bool(describe_design_error(responses)) == (design in UNEQUAL_DESIGNS)


@pytest.mark.parametrize("command", [ogive.analyze, ogive.stability])
def test_unequal_takers_stop_a_command(command):
    with pytest.raises(ogive.UserError, match=r"takers of the forms differ.* --group form$"):
        command(simulate_data("booklets 0.5 SD apart"))


@pytest.mark.parametrize("group", ["form", "none"])
def test_suggested_options_are_accepted(group):
    responses = ogive.read(simulate_data("booklets 0.5 SD apart"), group=group)
    assert describe_design_error(responses) == ""


def test_fit_warns_of_unequal_takers():
    with pytest.warns(ogive.Caution, match="takers of the forms differ"):
        ogive.fit(simulate_data("booklets 0.5 SD apart"), estimator="map")


def test_other_groups_do_not_hide_unequal_takers():
    with pytest.raises(ogive.UserError, match="In group '0': The takers"):
        ogive.analyze(simulate_data("booklets 2 SD apart"), group=np.arange(600) % 2)


def test_routed_forms_are_rejected_as_groups():
    with pytest.raises(ogive.UserError, match="they are one population"):
        ogive.analyze(simulate_data("two stages"), group="form")


@pytest.mark.parametrize("group", [None, "form"])
def test_unlinked_forms_need_group_none(group):
    data = simulate_binary_responses(200, 10).astype(float)
    data[:100, 5:] = data[100:, :5] = np.nan
    with pytest.raises(ogive.UserError, match=r"cannot be linked.* --group none$"):
        ogive.analyze(data, group=group)
    assert describe_design_error(ogive.read(data, group="none")) == ""
