select count(*), sum(md5_number_lower(row)), sum(md5_number_upper(row))
from (select text_hash::varchar || split || label as row from _examples)
