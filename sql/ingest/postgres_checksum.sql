-- For PostgreSQL. A sum does not depend on the order of the rows.
select count(*), sum(hashtextextended(line, 0))::text, coalesce(sum(octet_length(line)), 0)
from (select row(_rows.*)::text collate "C" as line from $rows offset 0) lines
