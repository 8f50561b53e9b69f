delete from $table as _old
where $presence (select 1 from $rows _new where $same_key)
