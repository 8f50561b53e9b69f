select signal, strftime(measured_at, '%Y-%m-%d %H:%M:%S'), distance
from drift
where distance is not null
order by measured_at, signal
