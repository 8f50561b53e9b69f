-- The rows whose label the model is least sure of, with the label that came second.
create or replace temp macro least_sure(top := 20) as table
select
    * exclude (probabilities),
    list_reverse_sort([(each.value, each.key) for each in map_entries(probabilities)])[2][2] as runner_up
from (from predictions where status <> 'empty' order by confidence limit top)
order by confidence
