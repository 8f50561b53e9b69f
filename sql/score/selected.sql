select *, md5(_entry_hash::varchar || $place)::uuid as _row_hash
from (
    select
        $values,
        text_hash($texts) as _text_hash,
        -- The row without its place in its file.
        md5(concat(text_hash($texts), $content))::uuid as _entry_hash
    from _score_from
)
