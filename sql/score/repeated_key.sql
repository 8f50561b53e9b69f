select $key, count(*)
from _selected
group by $key
having count(*) > 1
order by all
limit 1
