create table _left_out as
select count(*) - count(text_hash) as no_text, count(*) - count(label) as no_label
from _labelled;

delete from _labelled where text_hash is null or label is null;
