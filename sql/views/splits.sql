select
    null::uuid as text_key,
    null::uuid as group_key,
    null::varchar as split,
    null::varchar as scheme
where false
