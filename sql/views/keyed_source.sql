with records as not materialized ($records)
select * exclude (_order)
from records
where _order in (
    -- A record with no key overrides nothing.
    select max(_order) from records
    group by $key, case when coalesce($key_texts) is null then _order end
)
