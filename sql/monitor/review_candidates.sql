with latest as (
    select $named_texts, $outputs, _entry_hash
    from $published
    where status <> 'empty'
    order by scored_at desc, _entry_hash
    limit $limit
)
select distinct on (text_key) *
from (select *, text_key($texts) as text_key from latest)
anti join _labelled using (text_key)
order by _entry_hash
