SELECT * FROM scores
WHERE role = 'baseline' AND complete AND NOT filtered AND run_id NOT IN (
    SELECT run_id
    FROM (
        SELECT
            run_id,
            count(score) AS scored,
            count(CASE WHEN coalesce(status, 'scored') <> 'not_applicable' THEN 1 END) AS expected,
            max(CASE WHEN status = 'agent_failed' THEN 1 ELSE 0 END) AS crashed
        FROM scores
        WHERE role = 'baseline'
        GROUP BY run_id, scenario_id, trial
    ) AS trials
    GROUP BY run_id
    HAVING 2 * sum(crashed) > count(*) OR sum(scored) < {least_scored} * greatest(sum(expected), 1)
)
