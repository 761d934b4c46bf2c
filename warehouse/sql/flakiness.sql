SELECT
    suite, variant, scenario_id, evaluator,
    count(*) AS runs,
    CAST(sum(scored) AS BIGINT) AS scored,
    CAST(sum(passed) AS BIGINT) AS passed,
    sum(total) / sum(scored) AS mean,
    CAST(sum(2 * passed * (scored - passed)) AS DOUBLE) / nullif(sum(scored * (scored - 1)), 0) AS flakiness
FROM (
    SELECT
        suite, variant, scenario_id, evaluator, run_id,
        count(*) AS scored,
        count(CASE WHEN {passed} THEN 1 END) AS passed,
        sum(score) AS total
    FROM ({main_scores}) AS main_scores
    WHERE score IS NOT NULL
    GROUP BY suite, variant, scenario_id, evaluator, run_id
) AS cells
GROUP BY suite, variant, scenario_id, evaluator
