select coalesce(comment, '')
from (
    select database_name, schema_name, table_name, comment from duckdb_tables()
    union all
    select database_name, schema_name, view_name, null from duckdb_views()
)
where database_name = '_target'
    and lower(schema_name) = lower($schema)
    and lower(table_name) = lower($table)
