select
    null::integer as version,
    null::bigint as rows,
    null::varchar as metric,
    null::double as value
where false
