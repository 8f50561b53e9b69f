-- In an order that does not depend on the files, so that the same rows train the same model.
select $texts, text_hash, label, coalesce(given, _splits.split) as split
from _labelled left join _splits using (text_key, group_key)
where coalesce(given, _splits.split) <> 'unused'
order by split, text_hash, label
