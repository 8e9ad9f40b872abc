# The checks that .ci/run makes. They start in this order: the long ones early, so that the short ones fill in the end.
CHECKS := lint newest oldest 16 17 pg_upgrade package
TEST := $(MAKE) test WORKERS=2
# What leans on the server's C symbols, parser, catalogs and privileges, and so can differ between versions.
BACKEND_TESTS := $(patsubst %,tests/test_%.py,sql_guard limits history privileges function_tools approvals batches keys backup)
# What tests the command line and its readers of files. Those run in the same Python whatever the server is.
CLIENT_TESTS := $(patsubst %,tests/test_%.py,cli_asking cli_definitions demo evaluation semantic_files snowflake_scripts)
# The longest test. The oldest and the newest version both run it.
MEMORY_TEST := tests/test_history.py::test_memory_and_descriptors_stay_flat_over_5000_runs

.PHONY: all $(CHECKS)
all: $(CHECKS)

lint package:
	$(MAKE) $@

# The public data adds the conformance tests, and checks every response against Snowflake's schema.
newest:
	+$(TEST) WITH_DATA=1

# The oldest PostgreSQL with the oldest Python. A test that starts no server would only repeat itself here.
oldest:
	+$(TEST) POSTGRES=/usr/lib/postgresql/15/bin ARGS='--server-only $(addprefix --ignore=,$(CLIENT_TESTS))'

16 17:
	+$(TEST) POSTGRES=$@ ARGS='--server-only --deselect=$(MEMORY_TEST) $(BACKEND_TESTS)'

# `oldest` skips this, because it needs both versions from one packager.
pg_upgrade:
	$(MAKE) test WORKERS=0 POSTGRES=15 ARGS='tests/test_backup.py -k pg_upgrade'
