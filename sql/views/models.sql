select
    null::integer as version,
    null::boolean as live,
    null::varchar as base_model,
    null::varchar as base_revision,
    null::varchar as data_fingerprint,
    null::varchar as settings_fingerprint,
    null::varchar as fidelity,
    null::varchar as engine,
    null::bigint as checked_rows,
    null::double as same_answer,
    null::double as mean_difference,
    null::varchar as path,
    null::timestamptz as created_at
where false
