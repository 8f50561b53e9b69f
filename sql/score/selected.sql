select
    $values,
    text_hash($texts) as _text_hash,
    md5(row(text_hash($texts), $all_columns)::varchar)::uuid as _row_hash,
    -- The same without the row's place in its file.
    md5(row(text_hash($texts), $content_columns)::varchar)::uuid as _entry_hash
from _score_from
