"""The table of a run: a row for each score, which repeats the columns of its trial."""

import pyarrow as pa

RUN_FIELDS = [
    pa.field("run_id", pa.string()),
    pa.field("started_at", pa.timestamp("us", "UTC")),
]
TRIAL_FIELDS = [
    pa.field("scenario_id", pa.string()),
    pa.field("trial", pa.int32()),
    pa.field("severity", pa.string()),
    pa.field("tags", pa.list_(pa.string())),
    pa.field("prompt", pa.string()),
    pa.field("response", pa.string()),
    pa.field("tools", pa.list_(pa.string())),  # names in call order; null when not recorded
    pa.field("tool_calls", pa.string()),  # a JSON list of `ToolCall`
    pa.field("error", pa.string()),
    pa.field("latency_ms", pa.float64()),
    pa.field("input_tokens", pa.int64()),
    pa.field("output_tokens", pa.int64()),
    pa.field("session_id", pa.string()),
    pa.field("spans", pa.string()),  # too large to repeat: only on the trial's first row
]
SCORE_FIELDS = [
    pa.field("evaluator", pa.string()),
    pa.field("status", pa.string()),
    pa.field("score", pa.float64()),
    pa.field("raw_score", pa.float64()),
    pa.field("reason", pa.string()),
    pa.field("summary", pa.string()),
    pa.field("cause", pa.string()),
    pa.field("veto", pa.bool_()),
    pa.field("outage", pa.bool_()),
    pa.field("fingerprint", pa.string()),
    pa.field("judge", pa.string()),
    pa.field("judge_tokens", pa.int64()),
    pa.field("repeats", pa.list_(pa.float64())),
]
SCORE_SCHEMA = pa.schema(RUN_FIELDS + TRIAL_FIELDS + SCORE_FIELDS)
ADDED_IN = {"outage": 2}  # the format version that brought a column; in older files it reads as null

# A file also repeats these on every row, for the engines that cannot read its footer.
DESCRIPTION_FIELDS = [
    pa.field("suite", pa.string()),
    pa.field("variant", pa.string()),
    pa.field("branch", pa.string()),
    pa.field("commit", pa.string()),
    pa.field("complete", pa.bool_()),
    pa.field("filtered", pa.bool_()),
    pa.field("shard", pa.string()),  # such as 2/4
]
# Long text comes first, so that one request for a large file's end brings the footer and all that the gate reads.
LONG_TEXT = ("spans", "prompt", "response", "session_id", "tool_calls", "reason")
FILE_SCHEMA = pa.schema(
    [SCORE_SCHEMA.field(name) for name in LONG_TEXT]
    + DESCRIPTION_FIELDS
    + [field for field in SCORE_SCHEMA if field.name not in LONG_TEXT]
)
