select stage || ': ' || message
from (from runs qualify row_number() over (partition by stage order by started_at desc) = 1)
where state = 'failed'
order by started_at desc
limit 1
