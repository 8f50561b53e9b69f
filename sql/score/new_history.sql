with missing as (
    select _entry_hash, sum(change) as _position
    from (
        select _entry_hash, 1 as change from _selected
        union all
        select _entry_hash, -1 from ($history) where model_version = $version
    )
    semi join _fresh using (_entry_hash)
    group by _entry_hash
)
select fresh.*
from $fresh fresh join missing using (_entry_hash)
qualify row_number() over (partition by _entry_hash) <= missing._position
