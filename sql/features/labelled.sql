select
    $texts,
    text_hash($texts) as text_hash,
    text_key($texts) as text_key,
    coalesce(md5(group_value::varchar)::uuid, text_key($texts)) as group_key,
    time_value,
    nullif(tidy(label), '') as label,
    $given::varchar as given
from (
    select $named_texts, $label::varchar as label, $group as group_value, $time as time_value
    from $view
)
