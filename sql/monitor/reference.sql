with candidates as not materialized (
    select $texts, text_hash($texts) as _text_hash from ($rows)
    -- A model is surer of the rows that it trained on than it will be of any new one.
    where _text_hash not in (select text_hash from _inputs where split = 'train')
),
chosen as (select distinct _text_hash from candidates order by _text_hash limit $limit)
select distinct * from candidates semi join chosen using (_text_hash)
