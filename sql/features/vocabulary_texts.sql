-- The training texts or, where they have over so many characters, a stable sample of them.
with texts as not materialized (
    select concat_ws(chr(10), $texts) as text, text_hash from _inputs where split = 'train'
)
select text
from texts
where md5_number_lower(text_hash::varchar) / 2 ** 64
    < $characters / (select sum(length(text)) from texts)
