with chosen as (select distinct _text_hash from _new_texts order by _text_hash limit $limit)
select distinct on (_text_hash) *
from (from _new_texts semi join chosen using (_text_hash))
join (from _outputs semi join chosen using (_text_hash)) using (_text_hash)
