insert into $table ($columns)
select $columns from $rows _new
where not exists (select 1 from $table _old where $same_key)
