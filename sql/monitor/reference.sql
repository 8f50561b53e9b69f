select $texts, text_hash($texts) as _text_hash
from (
    from (select $texts, row_number() over () as _position from ($rows))
    order by hash(_position)
    limit $limit
)
order by _text_hash nulls last
