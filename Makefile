# Every target sets up what it needs. Python and make are assumed, and to test, a C++ compiler.
BIN := .venv/bin
UV := .tools/bin/uv
PACKAGES := cli configs frontends models recognizer service training
# The editable install links each file, so it is repeated when a folder gains or loses one.
FOLDERS := $(shell find $(PACKAGES) -type d -not -name __pycache__)
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt \
	--reinstall-package lipwise --config-settings-package lipwise:editable_mode=strict --editable

.PHONY: run test lint install

run: install
	$(BIN)/lipwise serve $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(PACKAGES:%=-p lipwise.%)

install: .venv/installed

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# uv finds the Python of .python-version, or fetches it.
$(BIN)/python: | $(UV)
	$(UV) venv --quiet .venv

.venv/installed: pyproject.toml constraints.txt $(FOLDERS) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt $(FOLDERS) | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
