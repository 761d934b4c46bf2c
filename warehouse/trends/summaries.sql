-- A row for each run in `score_rows`. Trials are reduced to a scenario's mean before scenarios are averaged.
-- FILTER and lists are slow over many rows, so flags are counted with nullif, and `tags` comes joined by chr(0).
WITH scores AS (
    SELECT * REPLACE (
        CASE WHEN coalesce(status, 'scored') IN ('scored', 'agent_failed') AND score BETWEEN 0 AND 1 THEN score END AS score
    )
    FROM score_rows
), trials AS (
    SELECT
        run, scenario_id, trial,
        avg(score) AS score,
        bool_and({passed}) AS passed,
        coalesce(bool_or(status = 'agent_failed'), false) AS crashed,
        any_value(latency_ms) AS latency_ms,
        any_value(input_tokens) AS input_tokens,
        any_value(output_tokens) AS output_tokens,
        sum(judge_tokens) AS judge_tokens
    FROM scores GROUP BY ALL
), judged AS (
    SELECT
        run, scenario_id, evaluator,
        count(nullif(status IS DISTINCT FROM 'not_applicable', false)) AS expected,
        count(score) AS scored,
        count(nullif({passed}, false)) AS passed,
        count(nullif(veto, false)) AS vetoes,
        avg(score) AS mean,
        sum(score * score) AS squares,
        var_samp(score) / count(score) AS variance,
        min(cause) AS cause,
        any_value(fingerprint) AS fingerprint,
        any_value(tags) AS tags
    FROM scores GROUP BY ALL
), cells AS (
    FROM judged
    UNION ALL BY NAME
    FROM (
        SELECT
            run, scenario_id,
            sum(vetoes)::BIGINT AS vetoes, avg(mean) AS mean, min(cause) AS cause, any_value(tags) AS tags
        FROM judged GROUP BY ALL
    ) JOIN (
        SELECT
            run, scenario_id,
            count(*) AS expected,
            count(score) AS scored,
            count(nullif(passed, false)) AS passed,
            var_samp(score) / count(score) AS variance
        FROM trials GROUP BY ALL
    ) USING (run, scenario_id)
), alike AS (
    SELECT
        run, evaluator, tags,
        count(mean) AS scenarios,
        sum(expected) AS expected,
        sum(scored) AS scored,
        sum(vetoes) AS vetoes,
        sum(mean) AS total,
        sum(variance) AS variance,
        count(variance) AS varied
    FROM cells GROUP BY ALL
), means AS (
    SELECT
        run, evaluator, tag,
        sum(scenarios) AS scenarios,
        sum(expected) AS expected,
        sum(scored) AS scored,
        sum(vetoes) AS vetoes,
        sum(total) / sum(scenarios) AS mean,
        sqrt(sum(variance) / sum(varied) / sum(scenarios)) AS noise
    FROM (SELECT *, unnest(list_append(list_distinct(string_split(nullif(tags, ''), chr(0))), NULL)) AS tag FROM alike) GROUP BY ALL
)
FROM (
    SELECT
        run,
        count(DISTINCT scenario_id) AS scenarios,
        count(*) AS trials,
        count(nullif(crashed, false)) AS crashes,
        avg(latency_ms) AS latency_ms,
        quantile_cont(latency_ms, 0.95) AS latency_p95_ms,
        try_cast(sum(input_tokens) AS BIGINT) AS input_tokens,
        try_cast(sum(output_tokens) AS BIGINT) AS output_tokens,
        try_cast(sum(judge_tokens) AS BIGINT) AS judge_tokens
    FROM trials GROUP BY run
) JOIN (
    SELECT
        run,
        (sum(expected) FILTER (evaluator IS NOT NULL))::BIGINT AS expected,
        (sum(scored) FILTER (evaluator IS NOT NULL))::BIGINT AS scored,
        (sum(vetoes) FILTER (evaluator IS NOT NULL))::BIGINT AS vetoes,
        any_value(mean) FILTER (evaluator IS NULL) AS mean
    FROM means WHERE tag IS NULL GROUP BY run
) USING (run) JOIN (
    -- In one order in every run, the cells take a third less room in a pack.
    SELECT run, list_sort(list(struct_pack(
        scenario_id, evaluator, expected := expected::INT, scored := scored::INT, passed := passed::INT,
        vetoes := vetoes::INT, mean, squares, cause, fingerprint
    ))) AS cells
    FROM cells GROUP BY run
) USING (run) JOIN (
    SELECT run, [entry FOR entry IN entries IF entry.tag IS NULL] AS means, entries AS tag_means
    FROM (
        SELECT run, list(struct_pack(
            evaluator, tag, scenarios := scenarios::INT, expected := expected::INT, scored := scored::INT, mean, noise
        ) ORDER BY evaluator NULLS FIRST, tag NULLS FIRST) AS entries
        FROM means GROUP BY run
    )
) USING (run)
