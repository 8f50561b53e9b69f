with late as (
    select distinct text_hash as _text_hash, label as _label
    from (select *, md5(label)::uuid as label_hash from _labelled)
    anti join $known using (text_key, label_hash)
    anti join ($trained) using (text_key)
)
from $outputs join late using (_text_hash)
order by scored_at desc, _text_hash
limit $limit
