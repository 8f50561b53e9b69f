select distinct $texts, _examples.text_hash::varchar as text_hash
from _examples anti join _cached on _cached.text_hash = _examples.text_hash::varchar
