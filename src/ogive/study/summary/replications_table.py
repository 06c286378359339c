"""Write replications.parquet: every score of every replication, with every factor as a column."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ogive.atomic import write_atomically
from ogive.study.config.design import Condition
from ogive.study.summary.catalog import Catalog
from ogive.study.summary.description import Levels
from ogive.study.summary.score_collection import ConditionScores, ScoreSample

# The columns that follow those of the condition, the series and the outcome.
SCORE_COLUMN_TYPES = {
    "replication": pa.int32(),
    "item": pa.int32(),
    "quantile": pa.float64(),
    "theta": pa.float64(),
    "value": pa.float64(),
    "failed": pa.bool_(),
    "converged": pa.bool_(),
}
MAX_BUFFERED_ROW_COUNT = 200_000


@contextmanager
def open_replications_writer(
    path: Path, conditions: Sequence[Condition], catalog: Catalog
) -> Iterator[pq.ParquetWriter]:
    """Open a writer that replaces `path` atomically when the context exits without an error."""
    condition_types = {
        name: _infer_type(condition.factors[name] for condition in conditions)
        for name in conditions[0].factors
    }
    method_types = {
        name: _infer_type(variant.levels.get(name) for variant in catalog.variants.values())
        for name in catalog.method_factors
    }
    outcome_types = {
        name: _infer_type(outcome.levels.get(name) for outcome in catalog.outcomes.values())
        for name in catalog.outcome_factors
    } | ({"category": pa.string()} if catalog.categories else {})
    schema = pa.schema(
        condition_types
        | {"method": pa.string()}
        | method_types
        | dict.fromkeys(["weights", "scale", "outcome"], pa.string())
        | outcome_types
        | SCORE_COLUMN_TYPES
    )
    with write_atomically(path) as temporary, pq.ParquetWriter(temporary, schema) as writer:
        yield writer


def write_scores(writer: pq.ParquetWriter, condition: Condition, scores: ConditionScores) -> None:
    """Write every stored value. `failed` distinguishes a failure from a not-applicable NaN."""
    buffer: list[pa.Table] = []
    for sample in scores.samples:
        labels = condition.factors | scores.catalog.get_series_columns(sample.series)
        labels |= {"outcome": sample.outcome, **sample.levels}
        buffer.append(_build_table(sample, labels, writer.schema))
        if sum(map(len, buffer)) > MAX_BUFFERED_ROW_COUNT:
            writer.write_table(pa.concat_tables(buffer))
            buffer = []
    if buffer:
        writer.write_table(pa.concat_tables(buffer))


def _infer_type(levels: Iterable[object]) -> pa.DataType:
    """Return the Arrow type of a factor. A factor with levels of mixed types is stored as text."""
    level_types = {type(level) for level in levels if level is not None}
    if level_types == {bool}:
        return pa.bool_()
    if level_types == {int}:
        return pa.int64()
    return pa.float64() if level_types <= {int, float} else pa.string()


def _build_table(sample: ScoreSample, labels: Levels, schema: pa.Schema) -> pa.Table:
    """Return a row for every value of `sample`. Columns absent from `labels` too are null."""
    replications, values = sample.scores.replications, sample.scores.values
    values_per_replication = math.prod(values.shape[1:])
    columns = {
        axis: np.tile(coordinates, len(replications))
        for axis, coordinates in sample.get_coordinates().items()
    }
    columns |= {
        "replication": replications.repeat(values_per_replication),
        "value": values.ravel(),
        "failed": sample.is_failed.repeat(values_per_replication),
        "converged": ~np.isin(replications, sample.nonconverged).repeat(values_per_replication),
    }
    arrays = [
        pa.array(columns[field.name], field.type)
        if field.name in columns
        else pa.repeat(_create_scalar(labels.get(field.name), field.type), values.size)
        for field in schema
    ]
    return pa.table(arrays, schema)


def _create_scalar(value: object, data_type: pa.DataType) -> pa.Scalar:
    if value is not None and data_type == pa.string():
        value = str(value)
    return pa.scalar(value, data_type)
