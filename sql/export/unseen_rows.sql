with candidates as not materialized (
    select $texts, text_hash from _inputs where split = 'validation'
    union all
    select $texts, text_hash($texts) from _to_score
),
first as (
    select distinct text_hash
    from candidates
    anti join (from _inputs where split = 'train') using (text_hash)
    where text_hash is not null
    order by text_hash
    limit 4 * $limit
),
-- A text in another case or spacing is the same text to most models.
keyed as (select *, text_key($texts) as text_key from candidates semi join first using (text_hash))
select $texts, text_hash, text_key in (select text_key($texts) from _inputs where split <> 'train') as labelled
from keyed
anti join (select text_key($texts) as text_key from _inputs where split = 'train') using (text_key)
qualify row_number() over (partition by text_key order by text_hash) = 1
