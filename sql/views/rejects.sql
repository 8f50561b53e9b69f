select
    null::varchar as source,
    null::varchar as file,
    null::bigint as line,
    null::varchar as reason,
    null::varchar as raw
where false
