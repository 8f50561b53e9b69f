select distinct $texts, _inputs.text_hash::varchar as text_hash
from _inputs anti join _cached on _cached.text_hash = _inputs.text_hash::varchar
