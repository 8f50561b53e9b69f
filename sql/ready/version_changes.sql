-- How the answers changed from one version to a later one, in the rows that both published.
create or replace temp macro version_changes() as table
select other_version as from_version, model_version as to_version, other_prediction as was, prediction as is_now, count(*) as rows
from disagreements
group by all
order by from_version desc, rows desc, was, is_now
