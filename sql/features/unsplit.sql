-- Rows with no recorded split, and the splits of earlier rows with their text or their group.
with new as (
    select text_key, group_key, min(stratum) as label, max(time_value) as time_value, count(*) as size
    from _labelled anti join _splits using (text_key, group_key)
    where given is null
    group by all
),
used as (from _splits where split <> 'unused')
select text_key::varchar as text_key, group_key::varchar as group_key, label, size, split_of_text, split_of_group
from new
left join (select text_key, min(split) as split_of_text from used group by all) using (text_key)
left join (select group_key, min(split) as split_of_group from used group by all) using (group_key)
order by time_value nulls first, new.group_key, new.text_key
