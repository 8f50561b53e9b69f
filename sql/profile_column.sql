select
    count(value),
    count(distinct value),
    count(distinct lower(tidy(value))),
    count(distinct tidy(value)),
    avg(strlen(value)),
    approx_top_k(value, 4),
    (select string_agg(value[:200], ' ') from (select $column::varchar as value from data order by md5(value) limit 300))
from (select $column::varchar as value from data)
