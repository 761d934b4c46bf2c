SELECT
    run_id, started_at, suite, variant, role, branch, "commit", scenario_id, trial,
    any_value(severity) AS severity,
    any_value(tags) AS tags,
    avg(score) AS score,
    bool_and({passed}) AS passed,
    coalesce(bool_or(veto), false) AS veto,
    any_value(prompt) AS prompt,
    any_value(response) AS response,
    any_value(responses) AS responses,
    any_value(tools) AS tools,
    any_value(tool_calls) AS tool_calls,
    any_value(error) AS error,
    any_value(latency_ms) AS latency_ms,
    any_value(input_tokens) AS input_tokens,
    any_value(output_tokens) AS output_tokens,
    any_value("usage") AS "usage",
    any_value(cost_usd) AS cost_usd,
    any_value(session_id) AS session_id
FROM scores
GROUP BY ALL
