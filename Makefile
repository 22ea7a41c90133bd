# The version in .python-version if it is installed, and otherwise the default one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := $(CURDIR)/.venv/bin
STUDIES := multilabel svm aspects images comparison
COMMA := ,
PAPER := workspaces/paper
PEERS := workspaces/peers
LOWEST := workspaces/lowest
EXTRAS := dev,cluster,comparison,encoders,onnx,parser,thundersvm
PYTEST = OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Stages call `python`, so the environment goes first on the path.
export PATH := $(BIN):$(PATH)

# The paper suite runs in another folder, where a relative mirror would point elsewhere.
ifneq ($(wildcard $(SKEWFIT_MIRROR)),)
override SKEWFIT_MIRROR := $(abspath $(SKEWFIT_MIRROR))
export SKEWFIT_MIRROR
endif

# The image subsets have no public address, so `make paper` needs a mirror for that study.
ifeq ($(SKEWFIT_MIRROR),)
paper: STUDIES := multilabel svm aspects comparison
endif

.PHONY: run ui sweep install local-lock parser node test test-fast test-lowest lint api paper lock

run: install local-lock
	"$(BIN)/dvc" repro
	@echo "Results: $(CURDIR)/reports/index.html"

ui: install local-lock
	@exec "$(BIN)/python" -m flows ui

sweep: install
	@exec "$(BIN)/python" -m flows sweep

# dvc.lock records this machine's results, and DVC refuses one that is in .gitignore.
local-lock:
	git update-index --skip-worktree dvc.lock

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11, 4) and "skewfit needs Python 3.11.4 or newer. Try: make PYTHON=python3.11")'
	test -x "$(BIN)/python" || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

# spaCy's English model is not on the package index. conda-forge has it, and so have its makers.
parser: .venv/parser

.venv/parser: | install
	if command -v micromamba > /dev/null; then \
		micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/.venv/spacy" \
			--channel conda-forge spacy-model-en_core_web_sm=3.8 && \
		cp -R .venv/spacy/en_core_web_sm* "$$(echo .venv/lib/python3*/site-packages)"; \
	else \
		"$(BIN)/python" -m spacy download en_core_web_sm; \
	fi
	touch $@

# For the test that runs an exported model from Node.js. Its script would fetch CUDA libraries.
node: | install
	npm install --silent --no-package-lock --ignore-scripts --prefix .venv/node onnxruntime-node@1.31.1

test: install
	$(PYTEST)

test-fast: install
	$(PYTEST) -m "not slow"

# Turns each lower bound in pyproject.toml into a pin, and runs the tests on those versions.
test-lowest: BIN := $(abspath $(LOWEST))/bin
test-lowest:
	$(PYTHON) -m venv "$(LOWEST)"
	sed -nE '/^dependencies/,/^dev /s/.*"([^"]+)>=([0-9.]+)".*/\1==\2/p' pyproject.toml > "$(LOWEST)/pins.txt"
	"$(BIN)/python" -m pip install --requirement "$(LOWEST)/pins.txt" --editable '.[$(EXTRAS)]'
	PATH="$(BIN):$$PATH" $(PYTEST)

lint: install
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

api: install
	"$(BIN)/python" docs/make_api.py

# CatBoost and AutoGluon get an environment of their own, so that their pins change no other result.
$(PEERS)/installed:
	$(PYTHON) -m venv "$(PEERS)"
	"$(PEERS)/bin/python" -m pip install 'autogluon.tabular[catboost,lightgbm,xgboost]==1.6.3' \
		catboost==1.2.10 $$(grep '^torch==' constraints.txt)
	touch $@

paper: export SKEWFIT_PEERS ?= $(abspath $(PEERS))/bin/python
paper: install $(if $(filter aspects,$(STUDIES)),parser) $(if $(filter comparison,$(STUDIES)),$(PEERS)/installed)
	"$(BIN)/skewfit" init $(PAPER) --suite paper --force
	sed -i.old 's/^studies: .*/studies: [$(subst $() ,$(COMMA) ,$(STUDIES))]/' $(PAPER)/params.yaml
	rm $(PAPER)/params.yaml.old
	cd $(PAPER) && "$(BIN)/dvc" repro index
	mkdir -p reports/paper
	rm -rf $(STUDIES:%=reports/paper/%)
	cp -R $(STUDIES:%=$(PAPER)/reports/%) reports/paper
	rm -f reports/paper/*/contents.json
	@echo "Results: $(CURDIR)/$(PAPER)/reports/index.html"

# Pins what .venv holds now. Local build tags such as +cpu exist on no public index.
lock:
	"$(BIN)/python" -m pip list --format=freeze --exclude-editable --exclude pip --exclude en_core_web_sm | sed 's/+.*//' > constraints.txt
