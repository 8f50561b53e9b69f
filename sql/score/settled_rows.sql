-- Rows that were matched before, and still have all their matches among the candidates.
select _hash
from _rows
semi join $rows using (_hash)
anti join (
    select _hash from $pairs where _candidate_hash not in (select _hash from _candidates)
) using (_hash)
