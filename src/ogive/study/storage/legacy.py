"""Read formats 1 and 2, which stored a Parquet file for each stage and block of replications."""

import hashlib
import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ogive.digests import hash_values
from ogive.results.migration import upgrade_metadata
from ogive.simulation.outcomes import score_median_deltas
from ogive.study.config.design import Condition, slugify
from ogive.study.planning.plan import METHOD_STAGES, Plan
from ogive.study.storage.reader import ReplicationCounts, StudyReader
from ogive.study.storage.records import Metadata, Row, unpack_arrays

type Block = tuple[int, ...]  # its replications

# The stages that score a method stage, and the method stage of each.
SCORED_STAGES = {f"score/{stage}": stage for stage in METHOD_STAGES}
STAGE_INPUTS = {
    "generate": (),
    "fit": ("generate",),
    "weigh": ("generate", "fit"),
    "average": ("generate", "fit", "weigh"),
    "estimate": ("generate", "fit"),
    "smooth": ("generate",),
    "stability": ("generate", "fit"),
    **{name: ("generate", stage) for name, stage in SCORED_STAGES.items()},
}


class _BlockReader(StudyReader):
    stages: list[str]  # those of STAGE_INPUTS that the study has

    @abstractmethod
    def read_block_metadata(
        self, condition: Condition, stage: str, block: Block
    ) -> Metadata | None:
        """Return the metadata of a block's file, unless the file is absent, damaged or stale."""

    @abstractmethod
    def read_block(self, condition: Condition, stage: str, block: Block) -> list[Row]: ...

    @abstractmethod
    def get_draws_directory(self, condition: Condition, fit_label: str) -> Path: ...

    @cached_property
    def blocks(self) -> list[Block]:
        block_size = self.record["plan"]["block_size"]
        return list(batched(self.plan.possible_replications, block_size, strict=False))

    def read_rows(
        self, condition: Condition, stage: str, only_failed: bool = False
    ) -> Iterator[Row]:
        for name in (name for name in self.stages if name.partition("/")[0] == stage):
            for block in self.blocks:
                metadata = self.read_block_metadata(condition, name, block)
                if metadata and (metadata["failed"] or not only_failed):
                    rows = self.read_block(condition, name, block)
                    yield from (row for row in rows if row.error or not only_failed)

    def find_row(self, condition: Condition, stage: str, name: str, replication: int) -> Row | None:
        block = next(block for block in self.blocks if replication in block)
        is_stored = stage in self.stages and self.read_block_metadata(condition, stage, block)
        rows = self.read_block(condition, stage, block) if is_stored else []
        return next((r for r in rows if (r.replication, r.name) == (replication, name)), None)

    def count_replications(self, condition: Condition) -> ReplicationCounts:
        completed_count = failed_count = fit_count = 0
        for block in self.blocks:
            stored = [self.read_block_metadata(condition, stage, block) for stage in self.stages]
            failed = {number for metadata in stored if metadata for number in metadata["failed"]}
            completed_count += (len(block) - len(failed)) * all(stored)
            failed_count += len(failed)
        for label in self.plan.get_fit_labels(condition):
            files = self.get_draws_directory(condition, label).glob("[0-9]*.parquet")
            numbers = {int(file.name.partition(".")[0]) for file in files}
            fit_count += len(numbers.intersection(self.plan.possible_replications))
        return ReplicationCounts(completed_count, failed_count, fit_count)


def read_parquet_metadata(file: Path) -> Metadata | None:
    """Return ogive's metadata in the footer of `file`, or None if it has none."""
    try:
        return json.loads(pq.read_metadata(file).metadata[b"ogive"])
    except OSError, ValueError, KeyError, TypeError, pa.ArrowException:
        return None


class Format2Reader(_BlockReader):
    """A block is current if its key, its inputs' digests and its plug-ins' files match the plan."""

    def __init__(self, root: Path, record: dict[str, Any]) -> None:
        super().__init__(root, record)
        upgrade_metadata("run", record)
        self.stages = list(record["plan"]["stages"])
        self._metadata: dict[str, Metadata | None] = {}

    def read_block_metadata(
        self, condition: Condition, stage: str, block: Block
    ) -> Metadata | None:
        name = self._get_block_name(condition, stage, block)
        if name not in self._metadata:
            metadata = read_parquet_metadata(self.root / name) if self._is_intact(name) else None
            inputs = [self.read_block_metadata(condition, s, block) for s in STAGE_INPUTS[stage]]
            input_digest = hash_values([(parent or {}).get("content") for parent in inputs])
            is_current = (
                metadata
                and metadata["key"] == self._compute_key(condition, stage)
                and metadata["made_from"] == input_digest
                and self._has_same_plugin_files(metadata)
            )
            self._metadata[name] = metadata if is_current else None
        return self._metadata[name]

    def read_block(self, condition: Condition, stage: str, block: Block) -> list[Row]:
        rows = self._read_file(self._get_block_name(condition, stage, block))
        if stage in SCORED_STAGES:
            names = (row.name.partition(" of ") for row in rows)
            rows = [replace(r, outcome=n[0], name=n[2]) for r, n in zip(rows, names, strict=True)]
        return rows

    def find_row(self, condition: Condition, stage: str, name: str, replication: int) -> Row | None:
        row = super().find_row(condition, stage, name, replication)
        if row and (file := row.metadata.get("file")):  # draws are stored in a separate file
            return self._read_file(file)[0] if self._is_intact(file) else None
        return row

    def get_draws_directory(self, condition: Condition, fit_label: str) -> Path:
        fit = self.record["plan"]["fits"][fit_label]
        stem = "-".join(map(slugify, fit["stem"].split("-")))
        return self.root / "draws" / condition.key / f"{stem}.{fit['key']}"

    def _get_block_name(self, condition: Condition, stage: str, block: Block) -> str:
        return f"blocks/{stage}/{condition.key}/{block[0]}-{block[-1]}.parquet"

    def _compute_key(self, condition: Condition, stage: str) -> str:
        values = self.record["plan"]
        key_input = list(self.plan.get_variants(condition)) if self.plan.exclude else []
        if stage == "generate":
            key_input = values["generators"][condition.generator]["key"]
        return hash_values(values["stages"][stage], key_input)

    def _has_same_plugin_files(self, metadata: Metadata) -> bool:
        run = self.record["run"]
        return metadata["run"] == run["run"] or all(
            fingerprints.items() <= run["seen"].get(plugin, {}).items()
            for plugin, fingerprints in metadata["used"].items()
        )

    def _is_intact(self, name: str) -> bool:
        """Verify the 16-byte checksum that precedes the Parquet footer."""
        try:
            with (self.root / name).open("rb") as file:
                file.seek(-8, 2)
                file.seek(-16 - int.from_bytes(file.read(4), "little") - 8, 2)
                return file.read(16) == hashlib.sha256(name.encode() + file.read()).digest()[:16]
        except OSError:
            return False

    def _read_file(self, name: str) -> list[Row]:
        table = pq.read_table(self.root / name, page_checksum_verification=True)
        return [
            Row(
                values["replication"],
                values["name"],
                json.loads(values["notes"]),
                unpack_arrays(json.loads(values["layout"]), values["values"]),
                values["error"],
            )
            for values in table.to_pylist()
        ]


class Format1Reader(_BlockReader):
    """A file name contains its key. A method stage stores scores and maps to one variant."""

    def __init__(self, root: Path, record: dict[str, Any]) -> None:
        super().__init__(root, record)
        self._keys, self._draws_keys = record["plan"]["blocks"], record["plan"]["draws"]
        stored_stages = next(iter(self._keys.values()))
        self.stages = [s for s in STAGE_INPUTS if SCORED_STAGES.get(s, s) in stored_stages]

    @cached_property
    def plan(self) -> Plan:
        models = list(next(iter(self._draws_keys.values())))
        fits = {"average": models, "smooth": [], "stability": ["metric-stability"]}
        fits = {stage: labels for stage, labels in fits.items() if stage in self.stages}
        labels = [label for labels in fits.values() for label in labels]
        upgrades = {
            "variants": {s: {"name": s, "stage": s, "levels": {}, "fits": fits[s]} for s in fits},
            "fits": {label: {"stem": label, "priors": "", "estimator": "mcmc"} for label in labels},
            "design": {"fixed_items": False},
        }
        return Plan.from_record(self.record["plan"] | upgrades)

    def read_block_metadata(
        self, condition: Condition, stage: str, block: Block
    ) -> Metadata | None:
        metadata = read_parquet_metadata(self._get_block_file(condition, stage, block))
        return metadata and metadata | {"failed": [f["replication"] for f in metadata["failures"]]}

    def read_block(self, condition: Condition, stage: str, block: Block) -> list[Row]:
        file, records = self._get_block_file(condition, stage, block), defaultdict(list)
        for record in pq.read_table(file, page_checksum_verification=True).to_pylist():
            records[record.pop("replication")].append(record)
        rows = [row for n in records for row in _convert_records(condition, stage, n, records[n])]
        if stage not in SCORED_STAGES:
            failures = (read_parquet_metadata(file) or {})["failures"]
            rows += [Row(f["replication"], stage, error=f["error"]) for f in failures]
        return rows

    def find_row(self, condition: Condition, stage: str, name: str, replication: int) -> Row | None:
        if stage != "fit":
            return super().find_row(condition, stage, name, replication)
        file = self.get_draws_directory(condition, name) / f"{replication}.parquet"
        if not (metadata := read_parquet_metadata(file)):
            return None
        (record,) = pq.read_table(file).to_pylist()
        draws = {
            name: np.reshape(record[name], shape) for name, shape in metadata["shapes"].items()
        }
        arrays = {"of/elpd": draws.pop("elpd"), "draws/d": -draws["a"] * draws["b"]}
        arrays |= {f"draws/{name}": values for name, values in draws.items()}
        node_count = metadata["diagnostics"]["n_nodes"]
        metadata |= {"n_nodes": node_count, "estimator": "mcmc", "log_lik": np.nan}
        return Row(replication, name, metadata, arrays)

    def get_draws_directory(self, condition: Condition, fit_label: str) -> Path:
        directory = self.root / "draws" / condition.key
        if fit_label == "metric-stability":
            return directory / f"{fit_label}.{self._keys[condition.key]['stability']}"
        return directory / f"{slugify(fit_label)}.{self._draws_keys[condition.key][fit_label]}"

    def _get_block_file(self, condition: Condition, stage: str, block: Block) -> Path:
        stage = SCORED_STAGES.get(stage, stage)
        name = f"{block[0]}-{block[-1]}.{self._keys[condition.key][stage]}.parquet"
        return self.root / "blocks" / stage / condition.key / name


def _convert_records(
    condition: Condition, stage: str, replication: int, records: list[dict[str, Any]]
) -> list[Row]:
    """Convert one replication's records of format 1."""
    first_record, item_count = records[0], condition.n_items
    if stage == "generate":
        arrays = {
            "codes": np.reshape(first_record["responses"], (-1, item_count)).astype(np.int8),
            "n_categories": np.full(item_count, 2),
            "true/theta": np.array(first_record["theta"]),
            "true/curves": np.reshape(first_record["truth"], (-1, item_count)),
        }
        return [Row(replication, condition.generator, arrays=arrays)]
    if stage == "fit":
        return [
            Row(replication, record.pop("model"), {"diagnostics": record}) for record in records
        ]
    if stage == "weigh":
        names = [name for name in first_record if name != "model"]
        arrays = {n.replace(" ", "/"): np.transpose([r[n] for r in records]) for n in names}
        return [Row(replication, "", {"models": [record["model"] for record in records]}, arrays)]
    if stage in METHOD_STAGES:
        return [Row(replication, stage)]
    variant = SCORED_STAGES[stage]
    labels, values = zip(*(s for record in records for s in _convert_scores(record)), strict=True)
    metadata = {"variant": variant, "scores": labels, "quantiles": first_record.get("quantile")}
    arrays = {str(index): np.array(score, float) for index, score in enumerate(values)}
    return [Row(replication, variant, metadata, arrays)]


def _convert_scores(record: dict[str, Any]) -> list[tuple[list[Any], Any]]:
    if "delta" in record:
        series = ["stability", "", "theoretical"]
        by_name = score_median_deltas(np.array(record["delta"], float), record["message"] == "")
        return [([*series, name, list(s.axes)], s.values) for name, s in by_name.items()]
    series = [record[name] for name in ("method", "weights", "scale")]
    scores = {
        "rmse": np.sqrt(record["mse"]),
        "bias": record["bias"],
        "coverage": record["coverage"],
    }
    return [([*series, f"curves_{name}", ["quantile"]], values) for name, values in scores.items()]
