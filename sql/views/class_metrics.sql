select
    null::integer as version,
    null::varchar as split,
    null::varchar as label,
    null::double as precision,
    null::double as recall,
    null::double as f1,
    null::bigint as support
where false
