select
    $texts,
    $hash as text_hash,
    $text_key as text_key,
    coalesce(md5(group_value::varchar)::uuid, text_key($together)) as group_key,
    time_value,
    label,
    $stratum as stratum,
    $given::varchar as given
from (select $named_texts, $label as label, $group as group_value, $time as time_value from $view)
