select name
from sqlite_master
where type in ('table', 'view') and name not glob 'sqlite_*'
order by name
