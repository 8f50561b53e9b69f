select
    $columns,
    null::boolean as truncated,
    null::varchar as engine,
    null::timestamptz as scored_at,
    null::uuid as _text_hash
where false
