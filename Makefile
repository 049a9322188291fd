PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# uv finds or downloads the interpreter that .python-version names, whatever $(PYTHON) is.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
EXTRAS = train jax perceptual video onnx heic dev

.PHONY: demo test lint install lock check-wheel check-runtimes serving web

demo: install
	$(BIN)/python docs/demo.py demo

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(VENV)/.installed

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

$(VENV)/.installed: setup.cfg requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing $(VENV)
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) --requirements requirements.lock \
		--editable .
	touch $@

lock: | $(UV)
	$(UV) pip compile setup.cfg $(EXTRAS:%=--extra %) --quiet --universal --upgrade \
		--python-version $$(cat .python-version) --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock

check-wheel: | $(UV)
	UV=$(abspath $(UV)) bash .ci/check-wheel

# Needs x86-64 Linux, micromamba and qemu-user-static, and about 3 GB of disk.
RUNTIMES ?= build/runtimes
# libtensorflow may need a newer libstdc++ than the system's, which NumPy would load first.
LIBRARIES = $(abspath $(RUNTIMES))/libtensorflow/lib
CONDA_CREATE = micromamba create --yes --quiet --channel conda-forge --prefix $(abspath $(@D))

check-runtimes: install $(RUNTIMES)/libtensorflow/.installed $(RUNTIMES)/aarch64/.installed
	LD_PRELOAD=$(LIBRARIES)/libstdc++.so.6 \
		$(BIN)/python export/runtimes/check_libtensorflow.py $(LIBRARIES)/libtensorflow.so
	$(BIN)/python export/runtimes/check_aarch64.py $(RUNTIMES)/aarch64

$(RUNTIMES)/libtensorflow/.installed:
	$(CONDA_CREATE) "libtensorflow=*=cpu*" "libtensorflow_cc=*=cpu*"
	touch $@

$(RUNTIMES)/aarch64/.installed: requirements.lock | $(UV)
	$(CONDA_CREATE) --no-pyc --platform linux-aarch64 python=$$(cat .python-version) \
		libstdcxx sysroot_linux-aarch64=2.34
	$(UV) pip install --quiet --python-platform aarch64-manylinux_2_34 --target $(@D)/packages \
		--python-version $$(cat .python-version) --constraints requirements.lock ai-edge-litert pillow
	touch $@

serving: saved_models/photo_x2/1

saved_models/photo_x2/1: | install
	$(BIN)/mscsr export photo --scale 2 --format savedmodel -o saved_models/photo_x2

web: install
	$(BIN)/python export/web/serve.py
