-- Only the main metric has an interval.
select
    split,
    (select value::bigint from metrics where (version, split, metric) = (main.version, main.split, 'rows')),
    metric,
    value,
    low,
    high,
    (
        select coalesce(map(list(baseline order by value), list(value order by value)), map {})
        from baselines
        where (version, split, metric) = (main.version, main.split, main.metric)
    )
from metrics main
where version = $version and low is not null
order by split
limit 1
