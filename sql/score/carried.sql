-- With `rescore: new`: what earlier versions gave for rows that are still there.
select distinct on (_entry_hash)
    _entry_hash, $outputs, status, truncated, model_version, engine, scored_at
from ($kept) semi join _fresh using (_entry_hash)
