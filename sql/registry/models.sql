with main as (
    select version, split, metric, round(value, 4) as value
    from metrics
    where metric in ($metrics)
    qualify row_number() over (partition by version order by split, list_position([$metrics], metric)) = 1
)
select version, live, date_trunc('second', created_at) as created_at, engine, split, metric, value, verdict, reason
from models left join main using (version)
order by version
