with carried as ($carried),
scored as not materialized (from _fresh anti join carried using (_entry_hash))
select * exclude (_position) replace ($status as status)
from (
    select
        scored.* exclude (_text_hash),
        outputs.* exclude (truncated, engine, scored_at, _text_hash),
        if(scored._text_hash is null, 'empty', 'ok') as status,
        coalesce(outputs.truncated, false) as truncated,
        $version::integer as model_version,
        outputs.engine,
        coalesce(outputs.scored_at, now()) as scored_at
    from scored
    left join (from _outputs semi join _fresh using (_text_hash)) outputs using (_text_hash)
    union all by name
    select _fresh.* exclude (_text_hash), carried.* exclude (_entry_hash)
    from _fresh join carried using (_entry_hash)
)
order by _position
