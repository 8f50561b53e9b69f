select concat_ws(' | ', $texts) as text, expected, prediction, confidence
from $held_out join (select distinct text_hash, $texts from $examples) using (text_hash)
where error > 0
order by error desc, text_hash
limit $limit
