select
    null::integer as version,
    null::integer as epoch,
    null::integer as step,
    null::varchar as metric,
    null::double as value
where false
