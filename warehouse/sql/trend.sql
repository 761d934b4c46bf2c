SELECT
    suite, variant, run_id, started_at, shard, evaluator,
    count(mean) AS scenarios,
    CAST(sum(scored) AS BIGINT) AS scored,
    avg(mean) AS mean
FROM (
    SELECT
        suite, variant, run_id, started_at, shard, evaluator, scenario_id,
        count(score) AS scored,
        avg(score) AS mean
    FROM ({main_scores}) AS main_scores
    GROUP BY suite, variant, run_id, started_at, shard, evaluator, scenario_id
) AS scenarios
GROUP BY suite, variant, run_id, started_at, shard, evaluator
