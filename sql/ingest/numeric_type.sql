-- For PostgreSQL: the type in which no value of a `numeric` column loses a whole digit.
select case
    when bool_and(scale($column) = 0 and abs($column) < 1e18) then 'bigint'
    when bool_and(abs($column) < 1e15 or $column = 'NaN') is not false then 'double precision'
    else 'text'
end
from $rows
