PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
ARCHES ?= x86_64 aarch64
# Many tests wait for a daemon, so two cores keep several busy. The slow tiers mostly compile.
test: JOBS ?= 5
test-all: JOBS ?= 3
BIN := $(VENV)/bin
PYTEST = $(BIN)/python -m pytest -n $(JOBS) --dist loadfile

# NVRTC is large, so `make run` installs it only where NVIDIA's driver is loaded.
RUN_EXTRAS := auth,kubernetes
ifneq ($(wildcard /proc/driver/nvidia),)
RUN_EXTRAS := $(RUN_EXTRAS),nvidia
endif

.PHONY: run test test-all test-cluster lint rigs docs dist bench hardware-report

run: $(VENV)/.run
	@exec $(BIN)/hip-exporter $(ARGS)

test: $(VENV)/.test
	$(PYTEST) -m "not gpu and not rocm and not tools and not endurance and not cluster" $(ARGS)

# GPU tests run one at a time, since each needs the card to itself.
test-all: $(VENV)/.dev rigs
	$(BIN)/python -m pytest -m gpu tests/gpu
	$(PYTEST) -m "not gpu and not cluster" $(ARGS)

# A real kubelet, in a sandbox. It needs root, Debian 12 and cgroup v1. See docs/kubernetes.md.
test-cluster: $(VENV)/.test
	tests/cluster/install.sh
	CI=true HIP_EXPORTER_TEST_CLUSTER=1 $(BIN)/python -m pytest -s -m cluster tests/cluster $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

rigs: $(VENV)/.dev
	@for installer in tests/rigs/install/*.sh; do \
	  echo "$$installer"; PATH="$(abspath $(BIN)):$$PATH" bash "$$installer" || exit; \
	done

# Those that need a GPU say so and end. See docs/figures.md.
bench: $(VENV)/.bench rigs
	@for name in $(or $(ARGS),amd_tree compare web attribution nvidia_peer nvml_sample probe steady heat sensitivity programs instructions fleet job endurance); do \
	  printf '\n## %s\n\n' $$name; $(BIN)/python benchmarks/$$name.py || exit; \
	done

hardware-report: $(VENV)/.run $(VENV)/.test
	$(BIN)/python tests/hardware_report.py $(ARGS) > hardware-report.md
	@echo "Read hardware-report.md, and send it to the maintainers."

docs: $(VENV)/.dev
	$(BIN)/python -m generate

# It needs micromamba, dpkg-deb and rpmbuild. See docs/install.md.
dist:
	deploy/package/build.sh "$(DIST)" $(ARCHES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e ".[$(RUN_EXTRAS)]"
	@touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e ".[$*]"
	@touch $@
