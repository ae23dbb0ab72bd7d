# The forecasters that need PyTorch get their own environment, so that .venv stays light.
DEEP := .venv-deep

.PHONY: install-deep test-deep lint-deep

# pip installs PyTorch, because it follows the machine's own choice of a CPU or a GPU build.
# uv installs everything else. Both take their versions from the lock file.
install-deep: $(UV)
	test -x $(DEEP)/bin/pip || $(PYTHON) -m venv $(DEEP)
	$(UV) export --quiet --locked --no-hashes --extra deep -o $(DEEP)/all.txt
	$(UV) export --quiet --locked --no-hashes --extra deep --prune torch -o $(DEEP)/others.txt
	$(UV) pip install --quiet --python $(DEEP) --no-deps -r $(DEEP)/others.txt
	grep -v '^-e' $(DEEP)/all.txt > $(DEEP)/constraints.txt
	$(DEEP)/bin/pip install --quiet --constraint $(DEEP)/constraints.txt torch

test-deep: install-deep
	$(DEEP)/bin/pytest -m deep tests/forecasters tests/studies

# `make lint` sees PyTorch as untyped. This checks the same modules against its real types.
lint-deep: install-deep
	$(DEEP)/bin/mypy --cache-dir $(DEEP)/mypy --follow-imports silent \
		$(addprefix -m trueband.forecasters.,training ds3m s4 cpd mcdropout gp)
