"""The contracts of generators, methods and outcomes in R, in this process's R session."""

import inspect
from contextlib import chdir

import numpy as np
import pytest
from helpers import requires_r
from hypothesis import given
from hypothesis.extra import numpy as strategies

from ogive import Estimate, EstimationError, Evidence, Method
from ogive.methods.method import apply_method
from ogive.responses.responses import Responses
from ogive.seeds import create_rng
from ogive.simulation.generation import DataRequest, generate_data
from ogive.simulation.outcomes import MissingFieldError, apply_outcome
from ogive.simulation.simulate import Truth
from ogive.study.plugins.r.conversion import convert_from_r, convert_to_r
from ogive.study.plugins.r.functions import RFile
from ogive.study.plugins.r.session import RError, RWarning, start_session

pytestmark = requires_r

CODES = np.array([[0, 1, -1], [1, 1, 0], [0, 0, 1], [-1, 0, 0]], np.int8)
QUANTILES = np.array([0.25, 0.75])
TRUTH = Truth(np.arange(4.0), {"a": np.array([1.0, 2, 3])}, None, np.full(3, 2))


@pytest.fixture
def load_function(tmp_path):
    def load(kind, source):
        (tmp_path / "plugin.R").write_text(source)
        with chdir(tmp_path):
            return RFile("plugin.R").load_function("f", kind)

    return load


def run_method(function, covariates=None, seed=0, **options):
    responses, rng = Responses.from_codes(CODES), create_rng(seed)
    evidence = Evidence(responses, QUANTILES, rng=rng, covariates=covariates or {})
    return apply_method("f", Method(function), evidence, **options)


@pytest.fixture
def evaluate_method(load_function):
    def evaluate(body, covariates=None):
        function = load_function("method", f"f <- function(evidence) {{ {body} }}")
        (estimate,) = run_method(function, covariates)
        return estimate

    return evaluate


@given(
    strategies.arrays("d", strategies.array_shapes(min_dims=2, min_side=0))
    | strategies.arrays("?", strategies.array_shapes(min_side=2))
    | strategies.arrays("i4", (2, 3))
)
def test_an_array_survives_a_round_trip(array):
    start_session()
    result = convert_from_r(convert_to_r(array))
    np.testing.assert_array_equal(result, array)


def test_responses_are_a_named_integer_matrix_with_na(evaluate_method):
    estimate = evaluate_method(
        """y <- evidence$responses
        stopifnot(is.integer(y), is.na(y[1, 3]), length(colnames(y)) == 3)
        list(values = list(y = y, row = y[2, ], cell = evidence$covariates$cube[2, 1, 3]))""",
        {"cube": np.arange(24.0).reshape(2, 3, 4)},
    )
    np.testing.assert_array_equal(estimate.values["y"], np.where(CODES < 0, np.nan, CODES))
    assert estimate.values["row"].tolist() == [1, 1, 0]
    assert estimate.values["cell"] == 14


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("2L", 2),
        ("NA", np.nan),
        ("c(TRUE, NA, FALSE)", [1, np.nan, 0]),
        ("c(1.5, NA)", [1.5, np.nan]),
        ("'größe'", "größe"),
        ("c('NA', NA)", ["NA", ""]),
        ("factor(c('b', 'a'))", ["b", "a"]),
        ("matrix(1:6, 2)", [[1, 3, 5], [2, 4, 6]]),
        ("table(c(5, 5, 7))", [2, 1]),
    ],
)
def test_values_keep_their_meaning(evaluate_method, expression, expected):
    value = evaluate_method(f"list(values = list(x = {expression}))").values["x"]
    assert np.shape(value) == np.shape(expected)
    np.testing.assert_array_equal(value, expected)


@pytest.mark.parametrize("constructor", ["list", "data.frame", "cbind"])
def test_parameters_may_be_a_list_or_columns(evaluate_method, constructor):
    estimate = evaluate_method(f"list(parameters = {constructor}(a = 1:3, d = 4:6))")
    assert {name: v.tolist() for name, v in estimate.parameters.items()} == {
        "a": [1, 2, 3],
        "d": [4, 5, 6],
    }


@pytest.mark.parametrize("bounds", ["cbind(0:3, 2:5)", "list(upper = 2:5, lower = 0:3)"])
def test_a_column_of_scores_and_its_interval(evaluate_method, bounds):
    estimate = evaluate_method(
        f"list(theta = matrix(1:4), intervals = list(theta = {bounds}), converged = FALSE)"
    )
    assert estimate.theta.tolist() == [1, 2, 3, 4]
    assert estimate.intervals["theta"].tolist() == [[0, 1, 2, 3], [2, 3, 4, 5]]
    assert estimate.converged is False


def test_several_estimates_and_curves(load_function):
    function = load_function(
        "method",
        """f <- function(evidence) {
          p <- outer(evidence$quantiles, c(1, 0.5, 0))
          list(list(curves = p), list(curves = list(probability = p, upper = p), method = "g"))
        }""",
    )
    first, second = run_method(function)
    assert first.curves.probability.tolist() == [[0.25, 0.125, 0], [0.75, 0.375, 0]]
    assert second.curves.upper.shape == (2, 3)
    assert second.method == "g"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("list(thetas = 1:4)", "'thetas' is not a field of Estimate"),
        ("1:4", r"must be a named list \(got integer\)"),
        ("NULL", r"must be a named list \(got NULL\)"),
        ("list(parameters = list(1:3))", "every element of parameters needs a unique name"),
        ("list(values = list(x = mean))", r"\(got function\)"),
    ],
)
def test_an_invalid_result_names_its_cause(evaluate_method, body, message):
    with pytest.raises((TypeError, RError), match=message):
        evaluate_method(body)


def test_options_come_from_the_formals(load_function):
    function = load_function(
        "method",
        """f <- function(y, lambda, max.iter = -2, type = c("EM", "MHRM"), se = NULL, n = Inf,
                         ...) {
          list(values = list(product = lambda * lambda * max.iter, type = match.arg(type)))
        }""",
    )
    options = list(inspect.signature(function).parameters.values())[1:]
    assert {option.name: option.default for option in options} == {
        "lambda": inspect.Parameter.empty,
        "max.iter": -2,
        "type": 'c("EM", "MHRM")',
        "se": None,
        "n": "Inf",
    }
    (estimate,) = run_method(function, **{"lambda": 100_000})
    assert estimate.values == {"product": -2e10, "type": "EM"}


def test_a_method_needs_an_argument(load_function):
    with pytest.raises(TypeError, match=r"f must be a function\(evidence\)"):
        load_function("method", "f <- function() 1")


def test_random_draws_depend_on_the_seed_alone(load_function):
    function = load_function("method", "f <- function(evidence) list(theta = rnorm(4))")
    first, other = (run_method(function, seed=seed)[0].theta.tolist() for seed in (1, 2))
    load_function("method", "RNGkind('Wichmann-Hill', 'Box-Muller')")
    assert run_method(function, seed=1)[0].theta.tolist() == first
    assert other != first


def test_warnings_are_repeated_and_messages_are_printed(evaluate_method, capsys):
    with pytest.warns(RWarning) as caught:
        evaluate_method(
            """for (i in 1:2) warning("slow"); suppressWarnings(warning("hidden"))
            message("iteration 1"); list(theta = 1:4)"""
        )
    assert [str(warning.message) for warning in caught] == ["slow"]
    assert capsys.readouterr().err == "iteration 1\n"


def test_an_error_has_its_message_call_and_stack(evaluate_method):
    with pytest.raises(RError) as caught, pytest.warns(RWarning, match="before"):
        evaluate_method("g <- function(x) stop('singular'); warning('before'); g(evidence)")
    assert str(caught.value) == "in g(evidence): singular"
    assert caught.value.__notes__[0].split("\n  ")[1:] == [
        "f(evidence)",
        "g(evidence)",
        'stop("singular")',
    ]


def test_stop_estimation_means_no_estimate(evaluate_method):
    with pytest.raises(EstimationError, match=r"^item 3 is constant$"):
        evaluate_method("stop_estimation('item ', 3, ' is constant')")


def test_each_file_has_its_own_variables_and_sourced_helpers(load_function, tmp_path):
    functions = []
    for level in (1, 2):
        (tmp_path / "helpers.R").write_text(f"level <- {level}")
        source = "source('helpers.R'); f <- function(evidence) list(values = c(level = level))"
        functions.append(load_function("method", source))
    assert [run_method(function)[0].values["level"] for function in functions] == [1, 2]


@pytest.mark.usefixtures("mirt_installation")
def test_a_files_packages_take_precedence_over_other_files_packages(load_function):
    body = "f <- function(evidence) list(values = c(owner = environmentName(environment(fixef))))"
    packages = ["mirt", "nlme", "mirt"]  # both export fixef
    functions = [load_function("method", f"library({package})\n{body}") for package in packages]
    assert [run_method(function)[0].values["owner"] for function in functions] == packages


def test_a_load_error_names_the_missing_file(load_function):
    with pytest.raises(RError, match=r"bank\.csv"):
        load_function("method", "bank <- read.csv('bank.csv')")


GENERATOR = """f <- function(n_items, n_persons, item_seed, impact = 0) {
  theta <- rnorm(n_persons, impact)
  set.seed(item_seed)
  answers <- factor(rep(c("yes", NA, "no", "no"), length.out = n_persons), c("yes", "no"))
  list(
    responses = data.frame(answers, TRUE, 0),
    covariates = list(
      group = factor(rep(c("m", "f"), n_persons / 2)), bank = data.frame(b = 1:3, area = "x")
    ),
    theta = theta, parameters = list(a = runif(n_items), has_dif = c(TRUE, FALSE, FALSE))
  )
}"""


def test_a_generator_returns_the_fields_of_a_dataset(load_function, evaluate_method):
    generator = load_function("generator", GENERATOR)
    first, second = (
        generate_data(
            generator, DataRequest(4, 3, QUANTILES, seed, fixed_item_seed=9, options={"impact": 50})
        )
        for seed in (1, 2)
    )
    assert first.responses.codes.tolist() == [[0, 1, 0], [-1, 1, 0], [1, 1, 0], [1, 1, 0]]
    assert first.truth.parameters["has_dif"].tolist() == [True, False, False]
    assert first.truth.parameters["a"].tolist() == second.truth.parameters["a"].tolist()
    assert first.truth.theta[0] != second.truth.theta[0]
    assert first.truth.theta.min() > 40
    estimate = evaluate_method(
        """stopifnot(identical(evidence$covariates$bank, data.frame(b = 1:3, area = "x")))
        list(values = list(group = evidence$covariates$group))""",
        first.covariates,
    )
    assert estimate.values["group"].tolist() == ["m", "f", "m", "f"]


@pytest.fixture
def score(load_function):
    def apply(body, estimate, **options):
        outcome = load_function(
            "outcome", f"f <- function(estimate, truth, power = 1) {{ {body} }}"
        )
        return apply_outcome(outcome, estimate, TRUTH, options)

    return apply


def test_an_outcome_returns_numbers_item_values_and_strings(score):
    scores = score(
        """errors <- (estimate$parameters$a - truth[["parameters"]][["a"]])^power
        list(error = errors, is_exact = all(errors == 0), width = diff(sapply(
          estimate$intervals$a, max)), label = "x")""",
        Estimate(parameters={"a": np.ones(3)}, intervals={"a": np.array([[0] * 3, [5] * 3])}),
        power=2,
    )
    assert {name: value.values.tolist() for name, value in scores.items()} == {
        "error": [0, 1, 4],
        "is_exact": 0,
        "width": 5,
        "label": "x",
    }


@pytest.mark.parametrize("field", ["theta", "parameters$a", "values$p"])
def test_an_outcome_skips_an_estimate_that_lacks_a_field(score, field):
    with pytest.raises(MissingFieldError):
        score(f"c(error = sum(estimate${field}))", Estimate(parameters={"a1": np.ones(3)}))


def test_an_outcome_fails_only_on_a_non_finite_field_that_it_reads(score):
    estimate = Estimate(theta=np.array([0, 1, np.nan, 3]), parameters={"a": np.ones(3)})
    assert score("c(x = sum(estimate$theta, na.rm = TRUE))", estimate)["x"].non_finite.count == 1
    assert score("c(x = sum(estimate$parameters$a))", estimate)["x"].non_finite is None
