-- How often each label was predicted, by the day of scoring or by the column that you name.
create or replace temp macro labels_per_day(by_column := 'scored_at') as table
select day, label, count(*) as rows, count(*) / sum(count(*)) over (partition by day) as share
from (
    select columns(lambda name: lower(name) = lower(by_column))::date, prediction
    from predictions
    where status <> 'empty'
) _rows(day, label)
group by day, label
order by day, rows desc, label
