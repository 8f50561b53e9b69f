select $key, count(*)
from $rows
group by $key
having count(*) > 1
order by all
limit 1
