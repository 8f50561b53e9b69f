-- The rows whose embedding is nearest to a vector, such as predict('a text').
create or replace temp macro nearest_neighbours(vector, top := 10) as table
with _wanted as materialized (select vector::float[] as _vector)
select list_cosine_similarity(embedding::float[], _vector) as similarity, predictions.* exclude (embedding)
from predictions, _wanted
where embedding is not null
order by 1 desc
limit top
