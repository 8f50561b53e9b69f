-- The old records that the new content has too. One that it has twice stands for two, the latest.
select _order
from ($old) old
join (select identity, count(*) as copies from ($new) group by identity) using (identity)
qualify row_number() over (partition by identity order by _order desc) <= copies
