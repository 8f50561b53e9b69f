create macro is_blank(text) as
    text is null or not regexp_matches(text, '[^\p{Z}\p{Cc}\p{Cf}]');

create macro tidy(text) as
    nfc_normalize(trim(regexp_replace(text, '[\s\p{Z}]+', ' ', 'g'), ' ' || chr(8203) || chr(65279)));

-- A row's content address, or null if there is nothing to score.
create macro text_hash
    (text) as if(is_blank(text), null, md5(text)::uuid),
    (text, pair) as if(is_blank(text) or is_blank(pair), null, md5(strlen(text) || ':' || text || pair)::uuid);

create macro example_hash(text, pair, negative) as
    md5(text_hash(text, pair)::varchar || text_hash(negative)::varchar)::uuid;

-- Texts that differ only in case or spacing are one text to most models.
create macro text_key
    (text) as md5(lower(tidy(text)))::uuid,
    (text, pair) as md5(lower(tidy(text)) || chr(9) || lower(tidy(pair)))::uuid;

create macro load_of(record_order) as record_order >> 32;

create macro named(name, value) as name || '=' || strlen(value) || ':' || value;
