# Each target first puts what it needs into .venv. BUILD.md describes them.

# Empty if no Python 3.11 is on the path. Then uv finds or downloads one.
PYTHON ?= $(shell for p in python3.11 python3 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' 2>/dev/null && echo $$p && exit; \
	done)
BIN := .venv/bin
EXTRAS := atari,bigtable,box2d,bsuite,classic-control,dev,dm-control,gcs,minari,mujoco,onnx,pettingzoo,procgen,s3,search,video
PEERS := $(basename $(notdir $(wildcard benchmarks/peers/*.txt)))
UV_PIN := $(shell grep '^uv==' requirements.lock)

# Without byte code, each of the many processes that a test starts takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

# uv is quick but does not read pip's settings, so pip takes over where uv cannot reach a mirror.
# The import at the end compiles the byte code that a run needs.
define install
	@echo "Installing $(1) into .venv"
	@$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.lock -e '$(2)' \
		|| $(BIN)/python -m pip install --quiet -c requirements.lock -e '$(2)'
	@$(BIN)/python -c 'from common.process import runtime; runtime.load()'
	@touch $@
endef

# These two make an environment beside .venv, for a target named FOLDER/ready.
fresh_venv = @$(BIN)/python -m venv --clear $(@D)
define install_there
	@$(BIN)/uv pip install --quiet --python $(@D)/bin/python $(2) $(1) \
		|| $(@D)/bin/python -m pip install --quiet $(1)
	@touch $@
endef

.PHONY: demo test test-quick test-learning lint install compare benchmark wheel image docs manifests lock tools

demo: .venv/core
	@$(BIN)/chorus train --preset=cartpole_dqn --root_dir=runs/demo-$$(date +%Y%m%d-%H%M%S)

# More at a time than two cores need, since many tests wait on timeouts. Each worker costs two
# imports of TensorFlow, and makes the runs of the others poll for longer.
WORKERS ?= 4
test: .venv/everything .venv-other/ready
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

test-quick: .venv/everything
	$(BIN)/pytest -n 2 --dist worksteal -m 'not slow and not learning'

test-learning: .venv/everything .venv-other/ready .venv-trackers/ready .venv-tpu-twin/ready
	$(BIN)/pytest -n 2 --dist worksteal -m learning

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/everything .venv/atari-py

compare: .venv/everything $(PEERS:%=.venv-peers/%/ready)
	$(BIN)/python -m benchmarks.like_for_like
	$(BIN)/python -m benchmarks.flops
	$(BIN)/python -m benchmarks.time_to_solve
	$(BIN)/python -m benchmarks.race
	$(BIN)/python -m benchmarks.batched
	$(BIN)/python -m benchmarks.pixel_rates
	$(BIN)/python -m benchmarks.atari_speed
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.overheads
	$(BIN)/python -m benchmarks.commands

benchmark: compare .venv-other/ready .venv-tasks/ready
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.recovery
	$(BIN)/python -m benchmarks.demonstrations
	$(BIN)/python -m benchmarks.chaos
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.sampling
	$(BIN)/python -m benchmarks.presets
	$(BIN)/python -m benchmarks.offline
	$(BIN)/python -m benchmarks.judging
	$(BIN)/python -m benchmarks.archives
	$(BIN)/python -m benchmarks.atari_memory
	$(BIN)/python -m benchmarks.pixels
	$(BIN)/python -m benchmarks.suite
	$(BIN)/python -m benchmarks.env_python

tools:
	@command -v micromamba >/dev/null || { echo "make tools needs micromamba. Install it."; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --channel conda-forge \
		bubblewrap etcd kubernetes-client=1.34 kubernetes-server=1.34 kustomize minio-server openssl

wheel: .venv/everything
	$(BIN)/python -m build --wheel

ENGINE ?= docker
ACCELERATOR ?= cpu
image:
	.ci/check_image $(ENGINE) $(ACCELERATOR) $(BUILD_FLAGS)

docs: .venv/core
	$(BIN)/python docs/reference/update_config_page.py
	$(BIN)/python docs/reference/update_api_page.py

manifests: .venv/core
	$(BIN)/python -m launch.kubernetes.ready

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --all-extras --no-header --no-annotate \
		setup.py --output-file requirements.lock
	$(BIN)/python .ci/lock_tpu.py

$(BIN)/uv:
	@python='$(PYTHON)'; command -v "$${python:-python3}" >/dev/null \
		|| { echo "Chorus needs Python 3.11, and $${python:-python3} was not found. Install Python 3.11."; exit 1; }; \
	[ -n "$$python" ] || python=$$(python3 -B .ci/find_python.py '$(UV_PIN)') || exit 1; \
	"$$python" .ci/check_platform.py && "$$python" -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check '$(UV_PIN)'

.venv/core: setup.py requirements.lock | $(BIN)/uv
	$(call install,Chorus,.)

.venv/everything: setup.py requirements.lock | $(BIN)/uv
	$(call install,Chorus and its development tools,.[$(EXTRAS)])
	@touch .venv/core

# It builds from source, for two minutes. Its tests skip without it.
.venv/atari-py: | .venv/everything
	@$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.lock atari-py 2>/dev/null \
		&& touch $@ \
		|| echo "Left out atari-py, which needs CMake, a C++ compiler and zlib's headers."

# What a user's own project might hold: NumPy 2, and neither Chorus nor TensorFlow.
.venv-other/ready: tests/other_requirements.txt | $(BIN)/uv
	$(fresh_venv)
	$(call install_there,-r $<)

# Chorus, and then the trackers on top, as a user would install them.
.venv-trackers/ready: setup.py requirements.lock | $(BIN)/uv
	$(fresh_venv)
	@$(BIN)/uv pip install --quiet --python $(@D)/bin/python -c requirements.lock -e . \
		|| $(@D)/bin/python -m pip install --quiet -c requirements.lock -e .
	@$(@D)/bin/python -m pip install --quiet --no-warn-conflicts mlflow wandb 'numpy<2'
	@touch $@

# The TPU learner's packages, but with ordinary TensorFlow, which looks for no TPU.
.venv-tpu-twin/ready: setup.py requirements-tpu.lock | $(BIN)/uv
	$(fresh_venv)
	@sed s/^tensorflow-tpu==/tensorflow==/ requirements-tpu.lock > $(@D)/requirements.txt
	$(call install_there,--no-deps -r $(@D)/requirements.txt -e .)

# For some tasks of the suite. They need pygame-ce and an older MuJoCo, which the lock rules out.
.venv-tasks/ready: benchmarks/suite_requirements.txt | $(BIN)/uv
	$(fresh_venv)
	$(call install_there,-r $<)

.venv-peers/%/ready: benchmarks/peers/%.txt | $(BIN)/uv
	$(fresh_venv)
	$(call install_there,-r $<,--compile-bytecode)
