select given, count(*)
from _labelled
semi join (
    from _labelled join _splits using (text_key, group_key) where given is null and split = 'train'
) using (text_key)
where given is not null
group by given
order by given desc
