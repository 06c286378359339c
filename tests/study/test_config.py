import json
from itertools import pairwise

import pytest
from helpers import TINY_CONFIG

from ogive import UserError
from ogive.study.config.design import build_conditions, select_conditions
from ogive.study.config.files import (
    format_yaml,
    get_presets,
    load_study,
    parse_study,
    serialize_study,
)
from ogive.study.planning.builder import build_plan

OPTIONS = ["a_mean", "a_sd", "b_mean", "b_sd", "guessing", "slipping"]
LEVELS = [percent / 100 for percent in range(21)]


def test_defaults_match_paper_preset(tmp_path):
    study, paper = parse_study({}, tmp_path), load_study(get_presets()["paper"])
    ignored_keys = {"datasets", "folder", "block_size"}
    assert study.model_dump(exclude=ignored_keys) == paper.model_dump(exclude=ignored_keys)
    assert len(build_conditions(study)) * study.replications * len(study.models) == 9600


@pytest.mark.parametrize("preset", get_presets())
def test_resolved_config_round_trips(preset, tmp_path):
    study = load_study(get_presets()[preset])
    (tmp_path / "resolved.yaml").write_text(format_yaml(serialize_study(study, tmp_path)))
    reloaded = load_study(tmp_path / "resolved.yaml")
    assert reloaded.model_dump() == study.model_dump()
    assert build_plan(reloaded) == build_plan(study)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_read(tmp_path, encoding):
    (tmp_path / "s.yaml").write_bytes("# Größe\r\nn_persons: 50\r\n".encode(encoding))
    assert load_study(tmp_path / "s.yaml").n_persons == (50,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("replicates: 5", "replicates: unknown key. Valid keys: seed, replications"),
        ("sampler: {chain: 2}", "sampler.chain: unknown key. Valid keys: chains"),
        ("generators: [5PL]", "Unknown generator '5PL'. Valid values: 2PL, 2MPL"),
        ("generators: [{name: 3PL, options: {guess: 0.1}}]", "Valid options: guessing"),
        ("generators: [{name: 3PL, options: {guessing: 2}}]", "guessing and slipping must"),
        ("models: [missing.py:custom]", "no Python file"),
        ("n_persons: [100, 100]", "n_persons: 100 is listed twice"),
        ("n_items: 100000", "n_items: .* less than or equal to 500"),
        ("priors: {s_a: -1}", "priors: the rate of s_a must be above 0"),
        ("ties: first", "ties: .*'average' or 'row-order'"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("datasets: {x: {file: blot, model: GRM}}", "need `analysis: stability`"),
        ("- 1", "key: value"),
        ("seed: 2024-13-01", "seed: .*integer"),
        ("seed: !!python/name:os.system", "not valid YAML"),
        ("seed: &a [*a]", "nested too deeply|expand beyond"),
        (
            "a: &a [1]\n"
            + "".join(
                f"{name}: &{name} [{f'*{previous},' * 9}]\n"
                for previous, name in pairwise("abcdefghi")
            ),
            "expand beyond",
        ),
        (
            json.dumps(
                {"generators": [{"name": "4PL", "options": dict.fromkeys(OPTIONS, LEVELS)}]}
            ),
            "exceed the limit",
        ),
        ("{replications: 100000, block_size: 1, generators: 2PL}", "Raise block_size"),
        ("exclude: [{n_people: 100}]", "'n_people' is not a factor"),
        ("exclude: [{n_persons: 101}]", "never 101"),
        ("priors: [{s_a: 1}, {s_a: 2}]", "needs a unique name"),
        ("methods: [{name: 2PL, options: {estimator: em}}]", "'mml', 'map' or 'mcmc'"),
        ("generators: [{name: 2PL, options: {missing: 1}}]", r"missing must be .*\(got 1.0\)"),
        ("generators: [{name: 2PL, options: {a_sd: wide}}]", r"option a_sd: .*\(got 'wide'\)"),
        ("generators: []", "generators: .*at least 1"),
        ("priors: []", "priors: .*at least 1"),
    ],
)
def test_invalid_config_error_names_key_and_valid_values(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        build_plan(load_study(tmp_path / "s.yaml"))


def test_dataset_options_keep_their_source_text(tmp_path):
    options = "ignore: [1.10], key: 0101, sheet: 2024_01, occasion: 2020-01-01, header: false"
    (tmp_path / "s.yaml").write_text(f"datasets: {{2024: {{file: x.csv, {options}}}}}")
    dataset = load_study(tmp_path / "s.yaml").datasets["2024"]
    assert (dataset.ignore, dataset.key, dataset.sheet) == (("1.10",), ("0101",), "2024_01")
    assert (dataset.occasion, dataset.header) == ("2020-01-01", False)


def test_plan_omits_excluded_and_unused_fits(tmp_path):
    methods = [{"name": "2PL", "options": {"estimator": ["mml", "mcmc"]}}, "KS"]
    design = {"methods": methods, "priors": [{"name": "usual"}, {"name": "wide", "s_a": 1}]}
    exclude = [{"n_persons": 100, "n_items": 20}, {"n_persons": 250, "estimator": "mcmc"}]
    plan = build_plan(parse_study(design | {"generators": "2PL", "exclude": exclude}, tmp_path))
    fits = {
        (condition.n_persons, condition.n_items): plan.get_fit_labels(condition)
        for condition in plan.conditions
    }
    assert fits == {
        (100, 10): ["2PL by mml", "2PL, usual", "2PL, wide"],
        (250, 10): ["2PL by mml"],
        (250, 20): ["2PL by mml"],
    }
    assert not {"weigh", "average"} & {step.stage for step in plan.steps}


def test_condition_seed_is_independent_of_other_conditions(tmp_path):
    factorial = {"name": "3PL", "options": {"guessing": [0.1, 0.2], "skew": [0, 1]}}
    conditions = build_conditions(
        parse_study(TINY_CONFIG | {"generators": [factorial, "2PL"]}, tmp_path)
    )
    (default_condition,) = build_conditions(
        parse_study(TINY_CONFIG | {"generators": ["3PL"]}, tmp_path)
    )
    (matching_condition,) = select_conditions(conditions, "guessing=0.2,skew=0")
    assert len({condition.derive_seed(1, 1, "generate") for condition in conditions}) == 5
    assert matching_condition.derive_seed(1, 1, "generate") == default_condition.derive_seed(
        1, 1, "generate"
    )
    with pytest.raises(UserError, match="Valid values: 60"):
        select_conditions(conditions, "n_persons=70")


@pytest.mark.parametrize(
    ("generators", "message"),
    [
        (["a.py:custom", "b.py:custom"], "custom is listed twice"),
        (["a.py:required_option"], "x has no default"),
        (["a.py:reserved_option"], "must rename its option skew"),
    ],
)
def test_invalid_plugin_generator_is_rejected(tmp_path, generators, message):
    source = (
        "def custom(rng, n): ...\n"
        "def required_option(rng, n, x): ...\n"
        "def reserved_option(rng, n, skew=1): ..."
    )
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(source)
    with pytest.raises(UserError, match=message):
        parse_study({"generators": generators}, tmp_path / "s.yaml")


def test_dataset_key_depends_on_stan_program(monkeypatch):
    study = load_study(get_presets()["quick"])
    original_keys = build_plan(study).datasets
    monkeypatch.setattr("ogive.study.planning.builder.read_stan_source", lambda name: "edited")
    assert build_plan(study).datasets != original_keys
