select stratum, split, count(*)
from _labelled join _splits using (text_key, group_key)
where given is null
group by all
