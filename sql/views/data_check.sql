select
    null::varchar as metric,
    null::double as value
where false
