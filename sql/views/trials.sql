select
    null::integer as version,
    null::bigint as trial,
    null::varchar as state,
    null::boolean as best,
    null::varchar as model,
    null::varchar as method,
    null::double as learning_rate,
    null::double as epochs,
    null::varchar as metric,
    null::double as value,
    null::double as seconds
where false
