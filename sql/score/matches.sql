select
    _rows.key as row,
    _candidates.key as candidate,
    row_number() over (
        partition by pairs._hash order by similarity desc, _candidate_hash
    )::integer as rank,
    similarity,
    _rows.text,
    _candidates.text as candidate_text,
    pairs._hash,
    _candidate_hash
from ($pairs) pairs
join _rows on _rows._hash = pairs._hash
join _candidates on _candidates._hash = _candidate_hash
-- Rounding can leave a text's cosine with its copy just under 1.
where similarity >= $least - 1e-6
qualify rank <= $top
order by row, rank
