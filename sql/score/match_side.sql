select distinct
    md5(concat(identity, text_hash(text), named('', within), key))::uuid as _hash,
    text_hash(text) as _text_hash,
    hash(identity) as _identity,
    hash(within) as _group,
    key,
    text
from (select $key as key, $text as text, $within as within, $identity as identity from $view)
where text_hash(text) is not null and within is not null
