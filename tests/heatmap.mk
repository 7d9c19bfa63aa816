# The heat map's page is tested in a real browser, and its scripts have a linter of their own.
TEST_DEPS += chromium chromium-driver python3-selenium fonts-dejavu-core
LINT_DEPS += eslint

.PHONY: lint-js
run-lint: lint-js
lint-js:
	$(call on,NODE_PATH=/usr/share/nodejs eslint --format unix,$(filter %.js,$(LINTED)))
