-- Which hosts and operations are slow? Each host's time for one call in decode, against the median
-- host that runs the same model.
WITH by_host AS (
    SELECT r.model, r.quantization, o.op, o.weight, o.host,
           sum(o.total_ns) / sum(o.count) AS call_ns, sum(o.count) AS calls
    FROM ops o JOIN runs r ON o.host = r.host AND o.run = r.run
    WHERE o.phase = 'decode'
    GROUP BY r.model, r.quantization, o.op, o.weight, o.host
), compared AS (
    SELECT *, median(call_ns) OVER (PARTITION BY model, quantization, op, weight) AS usual_ns
    FROM by_host
)
SELECT host, op, weight, call_ns / usual_ns AS slowdown, (call_ns - usual_ns) * calls AS lost_ns
FROM compared
WHERE call_ns > 1.2 * usual_ns
ORDER BY lost_ns DESC, host, op, weight
LIMIT 20
