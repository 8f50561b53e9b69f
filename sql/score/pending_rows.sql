select *, _text_hash >= $checked_from::uuid as _checked
from $pending
where file_row_number between $first and $last
