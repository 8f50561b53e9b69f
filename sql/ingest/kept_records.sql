select $columns, _loads._name as _file, part._row, part._order, coalesce(_ranks._rank, $rank) as _rank
from $part part
join _loads on _loads._number = load_of(part._order)
left join _ranks on _ranks._order = part._order
anti join _superseded on _superseded._order = part._order
order by part._order
