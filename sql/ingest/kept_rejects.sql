select part.* replace (_loads._name as file)
from $part part
join _loads on _loads._number = load_of(part._order)
order by part._order
