select
    version,
    if(live, 'live', verdict) as state,
    strftime(created_at, '%Y-%m-%d %H:%M') as made,
    base_model,
    engine,
    value,
    low,
    high,
    reason
from models left join (from metrics where metric = $metric and split = $split) using (version)
order by version desc
limit 30
