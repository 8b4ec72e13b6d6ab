"""The names of the server's tables, and the length of their chunks."""

EXPERIENCE = "uniform_table"
VARIABLES = "variables"
DESCRIPTION = "description"
STATE = "state"
STATUS = "status"
REPORTS = "reports"
EVALUATIONS = "evaluations"
FAREWELLS = "farewells"
ALL = (EXPERIENCE, VARIABLES, DESCRIPTION, STATE, STATUS, REPORTS, EVALUATIONS, FAREWELLS)
DEMONSTRATIONS = "demonstrations"  # Only in a run that has some.

# The name in the description table's signature. Unlike an item it comes with every `server_info`,
# the one read that takes a timeout, so a client sees at once that the server has restarted.
GREETING = "chorus/{protocol}/{instance}"

# In a rollout's policy_info: the train step of the weights that chose each action.
WEIGHTS_STEP = "weights_train_step"

# Rows in a chunk. Longer chunks cost less to store and sample, but rows wait for theirs to fill.
CHUNK_ROWS = 8
_SNAPPY_BLOCK_BYTES = 1 << 16


def chunk_rows(row_bytes: int) -> int:
    """A sample unpacks every chunk that it touches, whole. Past a block, none compresses better."""
    return min(max(_SNAPPY_BLOCK_BYTES // max(row_bytes, 1), 1), CHUNK_ROWS)
