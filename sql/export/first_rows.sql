-- Beyond the least number, long texts come in fewer rows, so that they fit in memory.
select * exclude (text_hash)
from (from ($rows) order by text_hash limit $most)
window so_far as (order by text_hash rows unbounded preceding)
qualify count(*) over so_far <= $least or sum(strlen(concat($texts))) over so_far <= $most_bytes
order by text_hash
