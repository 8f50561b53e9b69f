select
    null::integer as version,
    null::varchar as split,
    null::varchar as metric,
    null::double as value,
    null::double as low,
    null::double as high
where false
