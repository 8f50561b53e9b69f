select
    null::integer as version,
    null::varchar as split,
    null::varchar as label,
    null::varchar as prediction,
    null::bigint as count
where false
