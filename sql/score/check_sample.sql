with chosen as (
    select _text_hash
    from $outputs semi join _texts using (_text_hash)
    where engine in ($engines)
    order by _text_hash
    limit $limit
)
select distinct * from _texts semi join chosen using (_text_hash)
