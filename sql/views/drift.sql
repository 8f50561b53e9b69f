select
    null::timestamptz as measured_at,
    null::integer as version,
    null::varchar as signal,
    null::bigint as rows,
    null::double as reference_mean,
    null::double as mean,
    null::double as distance,
    null::boolean as alarm
where false
