"""Run a compiled Stan program through CmdStan's command line.

cmdstanpy offers no static HMC, evaluates one log density per process, and parses every column of
the output, so it is used only to compile.
"""

import json
import os
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
lazy from tqdm import tqdm

from ogive.errors import StanError
from ogive.fitting.draws import Values
from ogive.fitting.sampling.kernels import Kernel, estimate_inverse_metric

PARAMETER_NAMES = ("x", "z", "r")  # the Stan parameters; a program may have only some of them
STATISTIC_NAMES = ("accept_stat__", "stepsize__", "divergent__")
INITIAL_RADIUS = 1.7  # uniform initial values within this radius have unit variance


@dataclass(frozen=True, eq=False)
class Chains:
    """The draws of a sampler run, and the state from which its chains can be resumed."""

    points: np.ndarray  # (chain, draw, parameter), in the order of PARAMETER_NAMES
    is_divergent: np.ndarray  # (chain, draw, 1)
    last_states: list[Values]  # by chain: the last value of every parameter
    next_kernel: Kernel  # the kernel that extends the chains

    @classmethod
    def from_outputs(cls, outputs: Sequence[Values], kernel: Kernel) -> Chains:
        """Combine the CSV variables of every chain, which `kernel` sampled."""
        draws = {name: np.stack([output[name] for output in outputs]) for name in outputs[0]}
        acceptance, step_sizes, divergences = (draws[name] for name in STATISTIC_NAMES)
        return cls(
            points=np.concatenate([draws[name] for name in PARAMETER_NAMES], axis=2),
            # Static HMC reports no divergences, so they are read from the energy error at the end
            # of a trajectory. The acceptance probability underflows if that is above about 700.
            is_divergent=divergences > 0 if divergences.size else acceptance == 0,
            last_states=[
                {name: output[name][-1] for name in PARAMETER_NAMES} for output in outputs
            ],
            next_kernel=kernel.select_successor(float(step_sizes.mean()), float(acceptance.mean())),
        )

    def prepend(self, previous: Chains) -> Chains:
        """Return these chains, preceded by the draws of `previous`."""
        return replace(
            self,
            points=np.hstack([previous.points, self.points]),
            is_divergent=np.hstack([previous.is_divergent, self.is_divergent]),
        )


@dataclass(frozen=True)
class Segment:
    """A run of every chain. Its draws do not depend on `cores`."""

    draw_count: int  # per chain
    seed: int
    cores: int = 1
    progress: bool = False


@dataclass(frozen=True)
class Program:
    """A Stan executable and its data."""

    executable: Path
    data: Mapping[str, Any]

    def start_chains(self, kernel: Kernel, chain_count: int, segment: Segment) -> Chains:
        """Warm up new chains, and sample `segment`."""
        metric = "metric=diag_e" if kernel.adapts_metric else "metric=unit_e"
        arguments = [[metric, f"init={INITIAL_RADIUS}"]] * chain_count
        with self._create_run_directory() as directory:
            return self._sample(directory, kernel, kernel.warmup_iterations, arguments, segment)

    def extend_chains(self, chains: Chains, segment: Segment) -> Chains:
        """Return `chains` followed by `segment`, under a metric estimated from their draws."""
        kernel = chains.next_kernel
        inverse_metric = estimate_inverse_metric(chains.points, kernel)
        metric = "metric=diag_e" if inverse_metric.ndim == 1 else "metric=dense_e"
        with self._create_run_directory() as directory:
            _write_json(directory / "metric.json", {"inv_metric": inverse_metric})
            arguments = []
            for index, state in enumerate(chains.last_states):
                _write_json(directory / f"state{index}.json", state)
                arguments.append([metric, "metric_file=metric.json", f"init=state{index}.json"])
            return self._sample(directory, kernel, 0, arguments, segment).prepend(chains)

    def _sample(
        self,
        directory: Path,
        kernel: Kernel,
        warmup_iterations: int,
        arguments_by_chain: Sequence[Sequence[str]],
        segment: Segment,
    ) -> Chains:
        """Run one process per chain, since threads would share the programs' data buffers."""
        iteration_count = len(arguments_by_chain) * (warmup_iterations + segment.draw_count)
        progress = tqdm(total=iteration_count, leave=False) if segment.progress else nullcontext()
        argument_lists = [
            [
                *(f"id={index + 1}", "random", f"seed={segment.seed}"),
                *("output", f"file={index}.csv", "sig_figs=7", f"refresh={int(segment.progress)}"),
                *("sample", f"num_warmup={warmup_iterations}", f"num_samples={segment.draw_count}"),
                *kernel.build_arguments(),
                *chain_arguments,
            ]
            for index, chain_arguments in enumerate(arguments_by_chain)
        ]
        with progress as progress_bar:
            for batch in batched(argument_lists, segment.cores, strict=False):
                self._run(directory, batch, progress_bar)
        names = [*PARAMETER_NAMES, *STATISTIC_NAMES]
        outputs = [
            _read_stan_csv(directory / f"{index}.csv", names, segment.draw_count)
            for index in range(len(argument_lists))
        ]
        return Chains.from_outputs(outputs, kernel)

    def optimize(self, initial_point: np.ndarray) -> np.ndarray:
        """Return the mode, with no Jacobian, of a program whose only parameter is the vector x.

        Rounding can stop the line search at the mode itself, which CmdStan reports as a failure.
        So this returns the last iterate, and the caller must check the gradient.
        """
        arguments = [
            *("init=initial.json", "random", "seed=1", "output", "file=output.csv", "sig_figs=16"),
            *("optimize", "iter=1000", "algorithm=lbfgs", "history_size=30"),
            *("tol_rel_grad=100", "tol_rel_obj=10"),
        ]
        with self._create_run_directory() as directory:
            _write_json(directory / "initial.json", {"x": initial_point})
            try:
                self._run(directory, [arguments])
            except RuntimeError as error:
                if "Line search failed" not in str(error):
                    raise
            return _read_stan_csv(directory / "output.csv", ["x"], row_count=1)["x"][0]

    def compute_log_density(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the unnormalized log density and its gradient at `points`: (point, parameter)."""
        arguments = [
            *("output", "file=output.csv", "sig_figs=16"),
            *("log_prob", "unconstrained_params=points.json", "jacobian=0"),
        ]
        with self._create_run_directory() as directory:
            _write_json(directory / "points.json", {"params_r": points})
            self._run(directory, [arguments])
            variables = _read_stan_csv(directory / "output.csv", None, len(points))
        table = np.hstack(list(variables.values()))
        return table[:, 0], table[:, 1:]

    def _run(
        self,
        directory: Path,
        argument_lists: Sequence[Sequence[str]],
        progress_bar: tqdm | None = None,
    ) -> None:
        """Run one process per argument list, concurrently. Any exception kills them all."""
        read_descriptor, write_descriptor = os.pipe()
        processes, last_lines = [], deque[str](maxlen=10)
        with os.fdopen(read_descriptor, errors="replace") as reader, ExitStack() as stack:
            with os.fdopen(write_descriptor, "wb") as writer:
                for arguments in argument_lists:
                    command = [str(self.executable), "data", "file=data.json", *arguments]
                    process = subprocess.Popen(command, cwd=directory, stdout=writer, stderr=writer)
                    processes.append(stack.enter_context(process))
                    stack.callback(process.kill)
            for line in reader:
                last_lines.append(line)
                if progress_bar and line.startswith("Iteration:"):
                    progress_bar.update()
            for process in processes:
                if status := process.wait():
                    raise RuntimeError(f"Its exit status is {status}.\n{''.join(last_lines)}")

    @contextmanager
    def _create_run_directory(self) -> Iterator[Path]:
        """Yield a temporary directory with data.json, and convert failures to StanError."""
        with tempfile.TemporaryDirectory(prefix="ogive-") as name:
            directory = Path(name)
            _write_json(directory / "data.json", self.data)
            try:
                yield directory
            except (RuntimeError, ValueError) as error:  # truncated output raises ValueError
                raise StanError(
                    f"CmdStan failed, or the disk of {directory.parent} is full. "
                    f"{str(error)[:1500]}"
                ) from None


def _write_json(path: Path, values: Mapping[str, object]) -> None:
    # Multiplying by 1 converts booleans to integers, which Stan requires.
    path.write_text(json.dumps(values, default=lambda array: (array * 1).tolist()))


def _read_stan_csv(path: Path, names: Sequence[str] | None, row_count: int) -> Values:
    """Read the variables `names`, or all variables, as (row, element).

    CmdStan ignores write errors, so a full disk shows only as fewer than `row_count` whole rows.
    """
    complete_lines = path.read_text().split("\n")[:-1]
    header, *lines = (line for line in complete_lines if line and not line.startswith("#"))
    if len(lines) != row_count:
        raise RuntimeError(f"{path.name} has {len(lines):,} rows, not {row_count:,}.")
    column_names = np.array([column.partition(".")[0] for column in header.split(",")])
    if names is None:
        names = list(dict.fromkeys(column_names))
    columns = np.flatnonzero(np.isin(column_names, names))
    table = np.loadtxt(lines, delimiter=",", usecols=columns.tolist(), ndmin=2)
    return {name: table[:, column_names[columns] == name] for name in names}
