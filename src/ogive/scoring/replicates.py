"""Data sets simulated from a fit, each paired with the real data completed by the same draws.

A replicate cannot keep the real gaps: if a gap depends on earlier answers (routing, a discontinue
rule, a screener), the people who answered an item are a selected sample. Completed data have the
model's distribution under any such design, since the responses are missing at random.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ogive.fitting.fit import Fit
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, build_design_matrix, compute_joint_density
from ogive.responses.responses import MISSING, POOLED_LABEL, Responses
from ogive.scoring.subsampling import sample_pattern_indices

MAX_PERSON_COUNT = 2000  # enough to detect every departure above the checks' minimum effect sizes
MIN_STRATUM_SIZE = 200  # people sampled from a group that has as many
MAX_DRAW_COUNT = 100  # posterior draws over which the curves are averaged
GRID = Grid.from_size(100)


def sample_responses(responses: Responses) -> Responses:
    """Return a systematic sample of about MAX_PERSON_COUNT people, stratified by group."""
    samples, groups = [], list[str]()
    for index, label in enumerate(responses.group_labels or [POOLED_LABEL]):
        codes = responses.codes[responses.group_indices == index]
        max_count = max(MAX_PERSON_COUNT * len(codes) // len(responses.codes), MIN_STRATUM_SIZE)
        patterns = Patterns.from_codes(codes, responses.n_categories)
        samples.append(patterns.codes[sample_pattern_indices(patterns, max_count)])
        groups += [label] * len(samples[-1])
    sample = Responses.from_codes(np.vstack(samples))
    return replace(sample, items=responses.items, groups=tuple(groups))


@dataclass(frozen=True, eq=False)
class CompletedData:
    """A data set with no gaps. Both arrays are (person, item)."""

    codes: np.ndarray  # a random response in each cell that the real data lack
    scores: np.ndarray  # the expected response in those cells, which adds less noise


@dataclass(frozen=True, eq=False)
class Replicator:
    """A simulator of responses for a sample of the people in a fit."""

    codes: np.ndarray  # (person, item): the real responses
    probabilities: np.ndarray  # (node, category, item)
    ability_cdf: np.ndarray  # (node, person): each person's posterior on `grid`
    directions: np.ndarray  # (item,): -1 if the curve falls, else 1
    max_codes: np.ndarray  # (item,)
    grid: Grid

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        sample = fit.patterns.take(sample_pattern_indices(fit.patterns, MAX_PERSON_COUNT))
        grid = GRID.adapt_to(fit.mixture)
        items = fit.items.thin(MAX_DRAW_COUNT)
        probabilities = sum(
            np.exp(items[index : index + 1].compute_log_probabilities(grid.nodes))
            for index in range(len(items))
        ) / np.float64(len(items))
        design = build_design_matrix(sample.indicators)
        density, _ = compute_joint_density(
            np.log(probabilities.clip(1e-30)), design, grid, sample.group_indices
        )
        cdf = density[0].cumsum(axis=0)
        directions, max_codes = items.get_directions(), sample.n_categories - 1
        return cls(sample.codes, probabilities[0], cdf / cdf[-1], directions, max_codes, grid)

    @property
    def observed(self) -> np.ndarray:
        return self.codes != MISSING

    def compute_pair_coverage(self) -> np.ndarray:
        """Return the share of each pair's residual covariance that is observed, as (item, item).

        People are weighted by the SDs of their responses given ability, so those who skip items
        that they would surely have failed cost little. It is 1 for complete data.
        """
        categories = np.arange(self.probabilities.shape[1])
        variances = categories**2 @ self.probabilities - (categories @ self.probabilities) ** 2
        posterior = np.diff(self.ability_cdf, axis=0, prepend=0)
        sd = posterior.T @ np.sqrt(variances.clip(1e-12))  # (person, item)
        observed_sd = sd * self.observed
        return observed_sd.T @ observed_sd / (sd.T @ sd)

    def draw_pairs(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[CompletedData, CompletedData]]:
        """Yield `count` pairs of (real, replicated) data, which differ only in observed cells."""
        observed, probabilities = self.observed, self.probabilities.astype(np.float32)
        thresholds = probabilities.cumsum(axis=1)[:, :-1].swapaxes(0, 1)
        mean_scores = np.arange(probabilities.shape[1], dtype=np.float32) @ probabilities
        max_codes = self.max_codes.astype(np.int8)
        for _ in range(count):
            nodes = (rng.random(len(self.codes)) > self.ability_cdf).sum(axis=0)
            uniform = rng.random(self.codes.shape, dtype=np.float32)
            simulated = (uniform > thresholds[:, nodes]).sum(axis=0, dtype=np.int8)
            simulated = np.minimum(simulated, max_codes)
            real, expected = np.where(observed, self.codes, simulated), mean_scores[nodes]
            yield (
                CompletedData(real, np.where(observed, real, expected)),
                CompletedData(simulated, np.where(observed, simulated, expected)),
            )
