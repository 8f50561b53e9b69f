with missing as (
    select _entry_hash, model_version, sum(change) as _position
    from (
        select _entry_hash, model_version, 1 as change from $table
        union all
        select *, -1 from ($history)
    )
    semi join $fresh using (_entry_hash)
    group by _entry_hash, model_version
)
select fresh.*
from $fresh fresh join missing using (_entry_hash, model_version)
qualify row_number() over (partition by _entry_hash, model_version) <= missing._position
