select
    null::integer as version,
    null::varchar as split,
    null::varchar as baseline,
    null::varchar as metric,
    null::double as value
where false
