with chosen as (
    select _text_hash
    from $outputs semi join _texts using (_text_hash)
    where engine in ($engines)
    -- Export took its rows from the other end.
    order by _text_hash desc
    limit $limit
)
select distinct * from _texts semi join chosen using (_text_hash)
