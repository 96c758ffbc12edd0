PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.13 python3.12 python3.11,\
	$(shell $(name) -c 'import sys; sys.version_info >= (3, 11) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
SEEDS ?= $(or $(SEED),1 2 3)
TYPESCRIPT := clients/node_modules/.installed
PANEL := daemon/pilotd/api/panel.html
PANEL_SOURCES := $(shell find clients/panel clients/typescript/src -type f) clients/build.mjs
# Where the machine has no Node, the test tools hold one.
IN_CLIENTS := cd clients && PATH="node_modules/.bin:$$PATH:../.tools/node/bin"

# The goal reaches pilotctl through the environment, so neither make nor the shell reads it.
unexport GOAL
export PLAN_GOAL := $(value GOAL)

.PHONY: run install test test-tools test-quick test-agents test-long test-systemd test-cluster test-editors \
	bench lint generate vsix

run: install
ifeq ($(value GOAL),)
	$(BIN)/pilotctl plan run --example --yes
else
	@$(BIN)/pilotctl plan new -- "$$PLAN_GOAL"
endif

install: .venv/.installed

test-tools: $(PANEL)
	$(BIN)/python -m tests.support.tools bubblewrap systemd openssl openssh-server iproute2 git-lfs \
		chromium schemas opencode acpx

test: test-tools
	$(BIN)/pytest -n 5 --dist loadgroup --durations 20

test-quick: .venv/.installed-dev
	$(BIN)/pytest -n 3 -q --quick tests/daemon tests/skill_runner

test-agents: .venv/.installed-dev
	$(BIN)/python -m tests.support.tools bubblewrap schemas opencode claude codex gemini qwen vibe
	$(BIN)/pytest -n 2 --dist worksteal -v --long --agents all tests/agents
	$(BIN)/python -m tests.support.offline $(BIN)/pytest -n 2 -v --long --agents all tests/contained/test_real_agents.py

test-long: $(PANEL)
	$(BIN)/python -m tests.support.tools bubblewrap openssh-server iproute2 git-lfs chromium schemas opencode acpx
	printf '%s\n' $(SEEDS) | xargs -P 3 -I SEED $(BIN)/pytest -q -s --long --seed SEED tests/survival/test_storm.py
	$(BIN)/pytest -n 3 --long --seed $(firstword $(SEEDS)) -k "levels or fuzzed or no_prefix_grant or bench" tests/survival tests/daemon tests/bench
	$(BIN)/pytest -n 3 --long --dist loadgroup -m long -k "not fuzzed" tests/test_installation.py tests/skill_runner tests/daemon tests/client tests/panel
	$(BIN)/pytest -n 3 tests/daemon/workspaces/test_project_path.py
	$(BIN)/python -m tests.support.offline $(BIN)/pytest -n 2 --long -m long tests/contained/test_clients.py tests/pools

test-systemd: .venv/.installed-dev
	$(BIN)/python -m tests.support.tools mmdebstrap qemu-system-x86 opencode
	$(BIN)/python -m tests.systemd.machine

test-cluster: .venv/.installed-dev
	$(BIN)/python -m tests.support.tools openssl iproute2 containerd containernetworking-plugins kubernetes \
		bubblewrap schemas opencode
	$(BIN)/python -m tests.support.cluster $(BIN)/pytest -v --long --on-pool tests/pools tests/daemon/plans

test-editors: vsix
	$(BIN)/python -m tests.support.tools chromium code-server
	$(BIN)/pytest -v --long tests/editors

vsix: $(TYPESCRIPT)
	$(BIN)/python -m tests.support.tools vsce
	$(IN_CLIENTS) node build.mjs vscode
	cd clients/vscode && PATH="$(CURDIR)/.tools/node/bin:$$PATH" ../../.tools/vsce/node_modules/.bin/vsce \
		package --no-dependencies --allow-missing-repository --skip-license --out pilotd.vsix

bench: .venv/.installed-dev
	$(BIN)/python -m tests.support.tools bubblewrap acpx openssh-server iproute2
	$(BIN)/python -m tests.bench

lint: $(TYPESCRIPT)
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select PLC2701 protocol daemon clients/python
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(IN_CLIENTS) tsc
	$(IN_CLIENTS) biome ci --error-on-warnings

generate: $(TYPESCRIPT)
	$(BIN)/python -m scripts.generate
	@$(MAKE) --no-print-directory $(PANEL)

$(PANEL): $(PANEL_SOURCES) $(TYPESCRIPT)
	$(IN_CLIENTS) node build.mjs panel ../$@

$(TYPESCRIPT): clients/package.json .venv/.installed-dev
	$(BIN)/python -m tests.support.tools typescript
	@touch $@

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "pilotd needs Python 3.11 or newer. Set PYTHON to it."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
