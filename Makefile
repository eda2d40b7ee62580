# Each target installs what it needs into .venv. The machine needs only make and Python 3.11 to 3.13.
PYTHON ?= python3 python3.13 python3.12 python3.11
UV := .tools/bin/uv
INSTALL := $(UV) pip install --quiet --python .venv --constraint constraints.txt
PYTEST := .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export UV_SYSTEM_CERTS ?= true

.PHONY: demo team-demo quick test lint bench pins

demo: .venv/.product
	.venv/bin/lake demo
	@echo "To run these, first: source .venv/bin/activate"

team-demo: .venv/.everything
	sh scripts/install_programs.sh postgresql
	.venv/bin/python -m dev.team_demo

quick: lint
	$(PYTEST) --quick $(ARGS)

test: lint
	sh scripts/install_programs.sh postgresql chromium java git
	$(PYTEST) $(ARGS)

lint: .venv/.everything
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/sqlfluff lint models tests/data reports

bench: .venv/.everything
	.venv/bin/python benchmarks/run.py $(ARGS)

# Writes constraints.txt again, after a change to pyproject.toml.
pins: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml

$(UV):
	python=$$(sh scripts/find_python.sh $(PYTHON)) && "$$python" -m venv .tools
	.tools/bin/pip install --quiet --constraint constraints.txt uv

.venv/.product: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python .tools/bin/python
	$(INSTALL) --editable .
	touch $@

.venv/.everything: .venv/.product
	$(INSTALL) --editable '.[metrics,spark]' --group dev
	touch $@
