# Every target first builds .conda/ if it is absent or stale, and then runs inside it.
CONFIG ?= quick
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))
RUN = $(CONDA) run $(if $(filter conda,$(notdir $(CONDA))),--no-capture-output) -p "$(CURDIR)/.conda"

.PHONY: study figures test lint pytest test-faults benchmark calibrate env r-env

study: env
	@$(RUN) ogive run $(CONFIG)

figures: env
	@$(RUN) ogive plot results/paper

test: env
	@$(MAKE) --no-print-directory -j compile-items compile-two_tier pytest lint

compile-%: env
	$(RUN) python -c "from ogive.fitting.sampling.compiler import get_executable; get_executable('$*')"

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

# Most tests wait for Stan, so they give way to the compiler. The cluster test's worker mostly idles.
pytest: env r-env
	R_HOME="$(CURDIR)/.conda-r/lib/R" $(RUN) nice pytest -n 3 --dist loadgroup --no-loadscope-reorder

test-faults: env
	$(RUN) pytest -m faults -n 3

benchmark: env .conda-peers/.ready
	$(RUN) python benchmarks/samplers.py
	$(RUN) python benchmarks/fits.py
	$(RUN) python benchmarks/studies.py
	$(RUN) python benchmarks/dif_speed.py
	$(RUN) python benchmarks/two_tier.py
	$(RUN) python benchmarks/stages.py
	$(RUN) python benchmarks/engine.py
	$(RUN) python benchmarks/degenerate_data.py
	$(RUN) python benchmarks/interfaces.py
	$(RUN) python benchmarks/r_overhead.py

calibrate: env
	$(RUN) python benchmarks/calibration.py
	$(RUN) python benchmarks/defaults.py
	$(RUN) python benchmarks/guessing.py
	$(RUN) python benchmarks/model_checks.py
	$(RUN) python benchmarks/population.py
	$(RUN) python benchmarks/end_codes.py
	$(RUN) python benchmarks/forms.py

env: .conda/.ready

r-env: .conda-r/.ready

define create
	@test -n "$(CONDA)" || { echo "This needs micromamba, mamba or conda. To get one, see" \
		"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2; exit 2; }
	@echo "Building $(@D)/, once. This takes a few minutes."
	@rm -rf $(@D)
	@$(CONDA) env create --yes --quiet -p "$(CURDIR)/$(@D)" -f $<
endef

# In ABI mode rpy2 is built without R, and then loads any installation of it.
.conda/.ready: environment.yml pyproject.toml
	$(create)
	@RPY2_CFFI_MODE=ABI $(RUN) python -m pip install --quiet --editable ".[r]" --group dev
	@$(RUN) python -m compileall -q src
	@touch $@

.conda-r/.ready: tests/r-environment.yml
	$(create)
	@touch $@

.conda-peers/.ready: benchmarks/peers/environment.yml
	$(create)
	@touch $@
