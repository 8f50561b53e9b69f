select concat_ws(' ', $texts) as text, label, split
from _examples
window earlier as (partition by split order by text_hash, label rows unbounded preceding)
qualify split <> 'train'
    or row_number() over earlier = 1
    or (
        row_number() over earlier <= $most_rows
        and sum(length(concat($texts))) over earlier <= $most_characters
    )
order by split, text_hash, label
