select
    _fresh.* exclude (_text_hash, _position),
    outputs.* exclude (truncated, engine, scored_at, _text_hash),
    if(_fresh._text_hash is null, 'empty', 'ok') as status,
    coalesce(outputs.truncated, false) as truncated,
    $version::integer as model_version,
    outputs.engine,
    coalesce(outputs.scored_at, now()) as scored_at
from _fresh
left join (from $outputs semi join _fresh using (_text_hash)) outputs using (_text_hash)
order by _fresh._position
