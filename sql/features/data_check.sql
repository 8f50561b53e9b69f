with rows as (
    select text_key, $key as row_key, label, coalesce(given, split) as split
    from _labelled left join _splits using (text_key, group_key)
),
trained as (from rows where split = 'train'),
texts as (select count(*) as copies, count(distinct label) as labels from trained group by row_key),
seen as (select split from rows semi join trained using (text_key))
select
    (select count(*) from trained) as training_rows,
    (select no_text from _left_out) as rows_with_no_text,
    (select no_label from _left_out) as rows_with_no_label,
    (select sum(copies - 1)::bigint from texts) as duplicate_rows,
    (select count(*) from texts where labels > 1) as texts_with_conflicting_labels,
    (select count(*) from seen where split = 'validation') as validation_rows_trained_on,
    (select count(*) from seen where split = 'test') as test_rows_trained_on
