with candidates as not materialized (
    select $texts, label, text_hash from _examples where split = 'validation'
    union all
    select $texts, null, text_hash($texts) from _to_score
),
chosen as (
    select distinct text_hash
    from candidates
    anti join (from _examples where split = 'train') using (text_hash)
    where text_hash is not null
    order by text_hash
    limit $limit
)
select $texts, min(label) as label
from candidates semi join chosen using (text_hash)
group by text_hash, $texts
order by text_hash
