select table_schema, table_name
from information_schema.tables
where table_catalog = 'source'
order by all
