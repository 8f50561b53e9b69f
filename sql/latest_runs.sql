select stage, epoch(started_at), state, message
from runs
qualify row_number() over (partition by stage, state order by started_at desc) = 1
