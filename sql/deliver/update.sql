-- The files of a table's delivery are for both PostgreSQL and DuckDB.
update $table as _old set $assignments
from $rows _new
where $same_key and ($differs)
