-- How often each label was predicted, by the day of scoring or by the column that you name.
-- The share is of the day's rows, each of which has a list of labels in `multilabel`.
create or replace temp macro labels_per_day(by_column := 'scored_at') as table
with _rows(day, answer) as (
    select columns(lambda name: lower(name) = lower(by_column))::date, prediction
    from predictions
    where status <> 'empty'
),
_labels as (
    select
        day,
        count(*) over (partition by day) as rows_of_day,
        unnest(if(typeof(answer) = 'VARCHAR[]', try_cast(answer as varchar[]), [answer::varchar])) as label
    from _rows
)
select day, label, count(*) as rows, count(*) / any_value(rows_of_day) as share
from _labels
group by day, label
order by day, rows desc, label
