PYTHON ?= python3
TOX_FLAGS ?= run-parallel --parallel=2 --parallel-no-spinner

TOOLS := build/tools
UV := $(TOOLS)/bin/uv
MEMBERS := sdk plugins/cpu plugins/neon
DIGITS := examples/digits

# Folders are listed too, so that deleting a file counts as a change.
SOURCES := $(shell find $(MEMBERS) -name __pycache__ -prune -o -print)

# Without isolation, and with a kept build folder, neon recompiles only what has changed.
INCREMENTAL = --no-build-isolation-package=opdock-neon -Cbuild-dir=../../build/$(1)/cmake

# tox cannot see pyenv's other Pythons through the shims.
PYENV_PATH = $(shell ls -d "$$(pyenv root 2>/dev/null)"/versions/3.1[1-3].*/bin 2>/dev/null | tr '\n' :)

.PHONY: run test benchmark dev clean

run: build/run/installed
	build/run/bin/opdock run $(DIGITS)/digits.tflite $(DIGITS)/sample.png --labels $(DIGITS)/labels.txt --top 3

test: $(TOOLS)/installed
	PATH="$(PYENV_PATH)$$PATH" $(TOOLS)/bin/tox $(TOX_FLAGS)

benchmark: build/run/installed
	$(UV) pip install --quiet --python=build/run ai-edge-litert circle-schema onnx onnxruntime
	build/run/bin/python -m benchmarks $(ARGS)

dev: $(TOOLS)/installed
	$(UV) venv --quiet --allow-existing --python=$(TOOLS) .venv
	$(UV) pip install --python=.venv --group=dev
	$(UV) pip install --python=.venv $(call INCREMENTAL,dev) \
		-e "sdk[images,onnx]" -e plugins/cpu -e plugins/neon -e plugins/opencl

clean:
	rm -rf build .tox

$(TOOLS)/installed: Makefile
	@$(PYTHON) -c 'import sys; sys.exit("opdock needs Python 3.11 or newer: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check "tox>=4.40" "tox-uv>=1.30" uv
	touch $@

build/run/installed: $(TOOLS)/installed pyproject.toml $(SOURCES)
	@echo "Installing opdock in build/run. The first build of neon takes a few minutes."
	$(UV) venv --quiet --allow-existing --python=$(TOOLS) build/run
	$(UV) pip install --quiet --python=build/run --group=build
	$(UV) pip install --quiet --python=build/run $(call INCREMENTAL,run) \
		$(foreach name,opdock opdock-cpu opdock-neon,--reinstall-package=$(name)) .
	touch $@
