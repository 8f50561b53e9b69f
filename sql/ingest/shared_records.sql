-- The old records that the new content has too, each with its successor there.
with old as (
    select *, row_number() over (partition by identity order by _order desc) as copy from ($old)
),
new as (
    select *, row_number() over (partition by identity order by _order desc) as copy from ($new)
)
select old._order, old._rank, new._order as successor
from old join new using (identity, copy)
