select
    null::integer as version,
    null::varchar as metric,
    null::double as value,
    null::bigint as rows,
    null::double as recent_value,
    null::bigint as recent_rows
where false
