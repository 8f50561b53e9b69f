-- The lowest confidence from which the validation rows are right often enough. One row more counts
-- as wrong, so that a few lucky ones prove nothing.
select min(confidence)
from (
    select confidence, count_if(prediction = expected) over surer / (count(*) over surer + 1) as precision
    from $held_out
    where split = 'validation'
    window surer as (order by confidence desc)
)
where precision >= $least
