-- For PostgreSQL: the type of each column, also where there is no row. `coalesce` sees through a domain.
select current_database()::text, current_schemas(false)::text, $types
from (select) _one left join (select * from $rows limit 0) _rows on true
