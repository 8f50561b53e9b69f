select
    null::varchar as stage,
    null::timestamptz as started_at,
    null::double as seconds,
    null::varchar as state,
    null::bigint as rows_in,
    null::bigint as rows_computed,
    null::varchar as message
where false
