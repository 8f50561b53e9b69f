with history as ($history)
select
    ours.* exclude (_entry_hash),
    theirs.model_version as other_version,
    theirs.$answer as other_$answer
from history ours
join (select distinct on (_entry_hash, model_version) _entry_hash, model_version, $answer from history) theirs
    on theirs._entry_hash = ours._entry_hash and theirs.model_version < ours.model_version
where $ours <> $theirs
