"""Exports with non-item columns raise at most one error, whose suggested options resolve it."""

import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_binary_responses

import ogive
from ogive.reader.ambiguity import SUGGESTION_PREFIX

PERSON_COUNT = 60
RNG = np.random.default_rng(1)
BINARY = simulate_binary_responses(PERSON_COUNT, 6).astype(int)
LIKERT = np.clip(
    np.rint(RNG.normal(2, 1, (PERSON_COUNT, 1)) + RNG.normal(0, 0.8, (PERSON_COUNT, 6))), 0, 4
).astype(int)
ITEM_NAMES = ["sad", "tense", "tired", "angry", "lonely", "afraid"]
AGREEMENT_LABELS = np.array(
    ["Strongly disagree", "Disagree", "Neither, really", "Agree", "Strongly agree"]
)


def create_frame(codes, pattern="q{}"):
    return pd.DataFrame(
        codes, columns=[pattern.format(index + 1) for index in range(codes.shape[1])]
    )


def sample_column(*values):
    return RNG.choice(values, PERSON_COUNT)


def create_csv(*parts, **columns):
    frames = [pd.DataFrame(part) for part in (*parts, columns)]
    return pd.concat(frames, axis=1).to_csv(index=False)


def create_long_csv(names=None, **extra_columns):
    person, item = np.indices(BINARY.shape).reshape(2, -1)
    frame = pd.DataFrame({"a": person, "b": item, **extra_columns, "c": BINARY.ravel()})
    return frame.to_csv(index=False, header=names or False)


def create_quiz_csv(question="{}: Which, if any, is it?", marks=(1, 1, 2, 1, 5, 1)):
    parts = [
        {"name": [f"Learner {row}" for row in range(PERSON_COUNT)], "section_id": 55, "attempt": 1}
    ]
    for index, mark in enumerate(marks):
        answers = np.where(
            BINARY[:, index], f"Answer {index}", sample_column("Both", "None of these")
        )
        parts += [{question.format(900 + index): answers}, {f"{mark}.0": BINARY[:, index] * mark}]
    return create_csv(*parts, {"n correct": BINARY.sum(axis=1)})


def parse_suggested_options(message):
    arguments = shlex.split(message.split(SUGGESTION_PREFIX)[1])
    options = {}
    while arguments:
        name = arguments.pop(0).removeprefix("--").replace("-", "_")
        value = True if name == "header" else arguments.pop(0)
        options[name] = f"{options[name]},{value}" if name in options else value
    return options


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.csv"


RAW_CHOICES = np.where(BINARY, 3, RNG.choice([1, 2, 4], BINARY.shape))
SURVEY_CSV = create_csv({"Q1": sample_column(1, 2)}, create_frame(LIKERT + 1, "Q1{}"))
AMBIGUOUS_EXPORTS = {
    "a status and a follow-up": (
        create_csv(
            create_frame(LIKERT, "phq9_{}"),
            phq9_difficulty=sample_column(0, 1, 2),
            phq9_complete=sample_column(0, 2),
        ),
        LIKERT,
    ),
    "a status between two forms": (
        create_csv(
            create_frame(LIKERT[:, :3], "a_{}"),
            {"a_done": sample_column(0, 2)},
            create_frame(LIKERT[:, 3:], "b_{}"),
        ),
        LIKERT,
    ),
    "questions beside a grid": (
        create_csv(
            {
                "Progress": [100] * PERSON_COUNT,
                "Finished": sample_column(0, 1),
                "Q1": sample_column(1, 2),
                "Q2": sample_column(1, 2, 5),
            },
            create_frame(LIKERT + 1, "Q3_{}"),
        ),
        LIKERT,
    ),
    "a covariate known by its wording": (
        SURVEY_CSV.replace(
            "\n", "\nWhat is your gender?" + ",How often were you sad?" * 6 + "\n", 1
        ),
        LIKERT,
    ),
    "more metadata than items": (
        create_csv(
            {f"meta_{letter}": sample_column(0, 1) for letter in "abcdefg"},
            create_frame(LIKERT + 1),
        ),
        LIKERT,
    ),
    "raw and scored": (
        create_csv(create_frame(RAW_CHOICES, "Item{}"), create_frame(BINARY, "Binary{}")),
        BINARY,
    ),
    "raw and scored, by suffix": (
        create_csv(create_frame(BINARY, "q{}_s"), create_frame(RAW_CHOICES, "q{}_raw")),
        BINARY,
    ),
    "answers and marks in turn": (create_quiz_csv(), BINARY),
    "columns of one name": (create_csv(create_frame(BINARY, "points")), BINARY),
    "an unnamed total": (
        create_csv(dict(zip(ITEM_NAMES, BINARY.T, strict=True)), t=BINARY.sum(1)),
        BINARY,
    ),
    "other codes among plain names": (
        create_csv(dict(zip(ITEM_NAMES, BINARY.T, strict=True)), income=sample_column(1, 2, 3, 4)),
        BINARY,
    ),
    "subtotals": (
        create_csv(create_frame(BINARY), s1=BINARY[:, :3].sum(1), s2=BINARY[:, 3:].sum(1)),
        BINARY,
    ),
    "ratings of confidence": (
        create_csv(create_frame(BINARY), create_frame(LIKERT, "q{}_sure")),
        BINARY,
    ),
    "tick boxes": (
        create_csv(create_frame(LIKERT), create_frame(BINARY[:, :3], "race___{}")),
        LIKERT,
    ),
    "a constant among unnumbered names": (
        create_csv(dict(zip(ITEM_NAMES, LIKERT.T, strict=True)), attempt=[1] * PERSON_COUNT),
        LIKERT,
    ),
    "names that need quoting": (
        create_csv(create_frame(BINARY, "It's {}: a, $b"), smoker=sample_column(0, 1)),
        BINARY,
    ),
    "triples": (create_long_csv(), BINARY),
    "triples under any names": (create_long_csv(["who", "what", "got"]), BINARY),
    "triples with an id": (create_long_csv(["id", "task", "mark"]), BINARY),
    "triples with a rater": (
        create_long_csv(["who", "what", "by", "got"], by=RNG.choice(3, 360)),
        BINARY,
    ),
    "long with a rater": (
        create_long_csv(["who", "item", "by", "score"], by=RNG.choice(3, 360)),
        BINARY,
    ),
    "half marks": (create_csv(create_frame(LIKERT / 2)), LIKERT),
    "labels": (
        create_csv(create_frame(AGREEMENT_LABELS[LIKERT]), sex=sample_column("Male", "Female")),
        LIKERT,
    ),
    "numbers for names": (create_csv(create_frame(LIKERT + 1, "{}")), LIKERT),
    "a covariate and missing codes": (
        create_csv(create_frame(np.where(LIKERT == 4, -9, LIKERT)), gender=sample_column(0, 1)),
        np.where(LIKERT == 4, -1, LIKERT),
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS_EXPORTS)
def test_suggested_options_resolve_the_ambiguity(path, case):
    text, codes = AMBIGUOUS_EXPORTS[case]
    path.write_text(text)
    with pytest.raises(ogive.UserError) as error:
        ogive.read(path)
    assert np.array_equal(
        ogive.read(path, **parse_suggested_options(str(error.value))).codes, codes
    )


@pytest.mark.parametrize("names", [["id", "item", "rater", "score"], ["w", "x", "y", "z"]])
def test_two_raters_per_response_become_two_occasions(path, names):
    first, second = (create_long_csv(names, by=rater) for rater in "AB")
    path.write_text(first + second.split("\n", 1)[1])
    with pytest.raises(ogive.UserError) as error:
        ogive.read(path)
    data = ogive.read(path, **parse_suggested_options(str(error.value)))
    assert (data.codes.shape, data.occasions) == ((2 * PERSON_COUNT, 6), ("A", "B"))


MIXED = np.hstack([BINARY[:, :3], LIKERT[:, 3:]])
UNAMBIGUOUS_EXPORTS = {
    "plain names": (create_csv(dict(zip(ITEM_NAMES, LIKERT.T, strict=True))), LIKERT),
    "plain names, mixed": (create_csv(dict(zip(ITEM_NAMES, MIXED.T, strict=True))), MIXED),
    "one series, mixed": (create_csv(create_frame(MIXED)), MIXED),
    "two series, mixed": (
        create_csv(create_frame(BINARY, "mc{}"), create_frame(LIKERT + 1)),
        np.c_[BINARY, LIKERT],
    ),
    "two essays": (
        create_csv(create_frame(BINARY), create_frame(LIKERT[:, :2], "essay{}")),
        np.c_[BINARY, LIKERT[:, :2]],
    ),
    "yes and no beside ratings": (
        create_csv(
            create_frame(np.array(["No", "Yes"])[BINARY], "a{}"), create_frame(LIKERT + 1, "b{}")
        ),
        np.c_[BINARY, LIKERT],
    ),
    "parts and reversals": (
        create_frame(LIKERT).set_axis(["q1", "q2r", "q3a", "q3b", "q4_rev", "q5"], axis=1).to_csv(),
        LIKERT,
    ),
    "numbered wording": (
        create_csv(
            {
                f"{index + 1}. I feel {word}": LIKERT[:, index]
                for index, word in enumerate(ITEM_NAMES)
            }
        ),
        LIKERT,
    ),
    "items of a bank": (
        create_frame(LIKERT)
        .set_axis(["ED01", "ED05", "ED07", "ED30", "HI7", "AN3"], axis=1)
        .to_csv(),
        LIKERT,
    ),
    "noise": (create_csv(create_frame(noise := RNG.choice(5, (PERSON_COUNT, 6)))), noise),
    "marks that differ": (
        create_csv(create_frame(BINARY * [1, 2, 1, 5, 0.5, 1], "Q. {} /1.00")),
        BINARY,
    ),
}


@pytest.mark.parametrize("case", UNAMBIGUOUS_EXPORTS)
def test_unambiguous_export_needs_no_options(path, case):
    text, codes = UNAMBIGUOUS_EXPORTS[case]
    path.write_text(text)
    data = ogive.read(path)
    assert np.array_equal(data.codes, codes)
    assert f"Items: {', '.join(data.items)}." in data.notes


def test_lists_accept_ranges_and_prefer_exact_names():
    frame = create_frame(BINARY).set_axis(["a", "b", "c", "a:c", "d, e", "f"], axis=1)
    assert ogive.read(frame, items="A:b,f").items == ("a", "b", "f")
    assert ogive.read(frame, items="a:c,d, e").items == ("a:c", "d, e")
    assert ogive.read(frame, items="c:d, e").items == ("c", "a:c", "d, e")
    assert ogive.read(frame, items="a:f", ignore="b:d, e").items == ("a", "f")
    long_frame = (
        create_frame(BINARY).melt(var_name="item", ignore_index=False).reset_index(names="id")
    )
    assert ogive.read(long_frame, items="q2:q5", ignore="q3:q4").items == ("q2", "q5")
    with pytest.raises(ogive.UserError, match="No column is named 'a:z'"):
        ogive.read(frame, items="a:z")


def test_duplicate_name_selects_all_of_its_columns():
    data = ogive.read(create_frame(BINARY, "points").assign(group=1), items="points")
    assert data.items == tuple(f"points ({index})" for index in range(1, 7))
