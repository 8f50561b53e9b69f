-- Rows that are new, gone, or there another number of times than before.
select _row_hash
from (
    select _row_hash, 1 as change from _selected
    union all
    select _row_hash, -1 from $published
)
group by _row_hash
having sum(change) <> 0
