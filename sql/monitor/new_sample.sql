-- Of rows, not of distinct texts: a feed that repeats one error message has drifted.
with chosen as (from _new_texts order by hash(_position) limit $limit)
from chosen
left join (from _outputs semi join chosen using (_text_hash)) using (_text_hash)
order by _text_hash nulls last
