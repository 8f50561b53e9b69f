-- One row for each text, since copies would count as independent evidence.
select $texts, label
from (select *, $text_key as text_key from $examples where split <> 'train')
anti join ($trained) using (text_key)
qualify row_number() over (partition by text_key order by text_hash, label) = 1
order by text_hash
limit $limit
